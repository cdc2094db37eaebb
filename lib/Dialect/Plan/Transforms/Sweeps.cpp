// Rewrites a region that needs several sweeps of its lines into what a schedule can run.

#include "Sweeps.h"

#include "kernelfuse/Dialect/Plan/IR/Folding.h"
#include "kernelfuse/Emit/Combining.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace kernelfuse::plan {

namespace {
struct Temporary {
  Value address;
  Values strides;
};
} // namespace

static Temporary createTemporary(FusedOp fused, Value value, bool perLine, bool perTurn,
                                 Emitter &host) {
  Values strides(fused.getSizes().size(), host.i64(0));
  Int count = host.i64(1);
  for (int64_t d = std::ssize(strides) - 1; d >= 0; --d) {
    if ((perLine && llvm::is_contained(fused.getAxes(), d)) || (fused.getDistributed() && d == 0) ||
        (!perTurn && llvm::is_contained(fused.getSerial(), d)))
      continue;
    strides[d] = count;
    count = host(fused.getSizes()[d]) * count;
  }
  return {TemporaryOp::create(host, count * getByteSize(value.getType())), strides};
}

SmallVector<OwningOpRef<FusedOp>> splitPhases(FusedOp fused, const Phases &phases, Emitter &host) {
  // Scans are done again in later phases, which is cheaper than storing them, unless their
  // directions differ.
  auto isHandedOn = [&](Operation *op) {
    return isa<ReduceOp>(op) || (isa<ScanOp>(op) && phases.mixesDirections());
  };
  Folding folding(*fused.getBody(), fused.getSerial());
  DenseMap<Value, Temporary> temporaries;
  SmallVector<OwningOpRef<FusedOp>> parts;
  // From the last phase, so that each knows which of its results the later ones load.
  for (int phase = phases.size() - 1; phase >= 0; --phase) {
    auto isEarlier = [&](Operation *op) { return isHandedOn(op) && phases.getPhase(op) < phase; };
    Operations goals = phases.getGoals(phase);
    for (Operation *op : phases.getCollectives())
      if (isHandedOn(op) && phases.getPhase(op) == phase)
        goals.push_back(op);

    FusedOp part = *parts.emplace_back(fused.cloneWithoutRegions());
    OpBuilder builder = OpBuilder::atBlockEnd(&part.getRegion().emplaceBlock());
    IRMapping mapping;
    for (Operation *op : phases.getSlice(goals, isEarlier)) {
      for (Value used : getUsedValues(op)) {
        if (!used.getDefiningOp() || !isEarlier(used.getDefiningOp()) || mapping.contains(used))
          continue;
        Temporary &temporary = temporaries[used];
        if (!temporary.address)
          temporary = createTemporary(fused, used, phases.isPerLine(used),
                                      folding.isInLoop(used.getDefiningOp()), host);
        mapping.map(used, LoadOp::create(builder, op->getLoc(), used.getType(), temporary.address,
                                         ValueRange(), temporary.strides, /*aliased=*/false,
                                         ComponentAttr(), AccessAttr()));
      }
      builder.clone(*op, mapping);
      for (Value result : op->getResults())
        if (auto kept = temporaries.find(result); kept != temporaries.end())
          StoreOp::create(builder, op->getLoc(), mapping.lookup(result), kept->second.address,
                          kept->second.strides);
    }
  }
  std::ranges::reverse(parts);
  return parts;
}

static func::FuncOp createFlaggedCombiner(ScanOp scan, TypeRange state) {
  return createCombiner(scan.getLoc(), state, [&](Emitter &e, ValueRange one, ValueRange other) {
    return combineFlagged(e, one, other, [&](ValueRange earlier, ValueRange later) {
      return e.combine(scan.getCombinerAttr(), earlier, later);
    });
  });
}

void flagBackwardScans(FusedOp fused, DistinctFunctions &combiners) {
  Emitter e(fused.getLoc(), fused.getBody());
  int64_t axis = fused.getAxes().front();
  for (ScanOp scan : llvm::to_vector(fused.getOps<ScanOp>())) {
    if (!scan.getReverse())
      continue;
    e.setInsertionPoint(scan);
    Values inputs(scan.getInputs()), init(scan.getInit());
    inputs.push_back(e(IndexOp::create(e, axis)) < e(fused.getSizes()[axis]));
    if (!init.empty())
      init.push_back(e.boolean(true));
    SmallVector<Type> state(ValueRange(inputs).getTypes());
    FlatSymbolRefAttr combiner = combiners.insert(createFlaggedCombiner(scan, state), "flagged_");
    auto flagged = ScanOp::create(e, scan.getLoc(), state, combiner.getValue(), inputs, init,
                                  scan.getExclusive(), /*reverse=*/true);
    scan.replaceAllUsesWith(flagged.getOutputs().drop_back());
    scan.erase();
  }
}

} // namespace kernelfuse::plan
