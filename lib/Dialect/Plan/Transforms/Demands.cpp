// What a region asks of a thread, for each element.

#include "Demands.h"

#include "kernelfuse/Dialect/Plan/IR/Folding.h"
#include "kernelfuse/Dialect/Plan/IR/Holding.h"
#include "kernelfuse/Emit/Words.h"
#include "kernelfuse/Support/Hardware.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelfuse::plan {

/// The ops whose values are the same all along the last dimension.
static DenseSet<Operation *> findUniformOps(FusedOp fused) {
  DenseSet<Operation *> uniform;
  auto isUniform = [&](Value value) {
    return value.getParentBlock() != fused.getBody() || uniform.contains(value.getDefiningOp());
  };
  for (Operation &op : *fused.getBody()) {
    std::optional<unsigned> dimension = getIndexedDimension(&op);
    auto load = dyn_cast<LoadOp>(op);
    if (dimension ? *dimension + 1 < fused.getSizes().size()
        : load    ? isConstantZero(load.getStrides().back()) && !load.getComponent() &&
                        llvm::all_of(load.getBounds(), isUniform)
                  : op.getNumResults() > 0 && !isa<CollectiveOpInterface>(op) &&
                        llvm::all_of(getUsedValues(&op), isUniform))
      uniform.insert(&op);
  }
  return uniform;
}

/// Long runs would scatter the accesses of gathers, and components have their own layout.
static int64_t getStagedBytes(FusedOp fused, const Phases &phases) {
  int64_t bytes = 0;
  for (Operation &op : *fused.getBody()) {
    std::optional<View> view = phases.isPerLine(&op) ? std::nullopt : getView(&op);
    if (getIndexed(&op) || fused.getAxes().size() > 1 ||
        (view && isStaged(fused, *view) &&
         !matchPattern(view->strides.getAsOperandRange().back(), m_One())) ||
        (view && (view->component || (!view->bounds.empty() && !isStaged(fused, *view)))) ||
        !fused.getSerial().empty())
      return 0;
    bytes += view && isStaged(fused, *view) ? getByteSize(view->element) : 0;
  }
  return bytes;
}

Demands::Demands(FusedOp fused, const Phases &phases, bool vector, const SymbolTable &symbols)
    : heldBytes(getMostHeldBytes(phases, /*reloads=*/false)),
      leastHeldBytes(getMostHeldBytes(phases, /*reloads=*/true)),
      stagedBytes(getStagedBytes(fused, phases)) {
  // A vector needs one of each of these. Where nothing waits, or it holds components, they hardly
  // count.
  DenseSet<Operation *> uniform =
      vector && (phases.getCollectives().empty() || fused.foldsInLanes()) ? findUniformOps(fused)
                                                                          : DenseSet<Operation *>();
  // Gathers and bounded loads from what is loaded anyway mostly find it in the cache.
  DenseSet<Value> buffers;
  for (LoadOp load : fused.getOps<LoadOp>())
    if (load.getBounds().empty())
      buffers.insert(getBuffer(load.getAddress()));
  // What is broadcast comes from the cache, so it may take several vectors where others take one.
  int64_t widestShared = 0;
  Folding folding(*fused.getBody(), fused.getSerial());
  widestBytes = 0;
  for (Operation &op : *fused.getBody()) {
    if (phases.isPerLine(&op) || (fused.getDistributed() && !folding.isInLoop(&op)))
      continue;
    op.walk([&](Operation *) { ++ops; });
    if (uniform.contains(&op))
      continue;
    std::optional<View> view = getView(&op);
    if (view) {
      int64_t &widest = view->isBroadcast() && isLoad(&op) ? widestShared : widestBytes;
      widest = std::max(widest, getByteSize(view->element) *
                                    (view->component ? view->component.getChunk() : 1));
    }
    bool isAppend = isa<ScatterOp>(op) && cast<ScatterOp>(op).getAppends();
    appends |= isAppend;
    if (std::optional<Indexed> access = getIndexed(&op);
        access && (isAppend || !access->row.empty()))
      widestBytes = std::max(widestBytes, getByteSize(access->element));
    views += isa<LoadOp, StoreOp, GatherOp, ScatterOp>(op);
    // What a pointwise region broadcasts comes from the cache.
    if (view && phases.getCollectives().empty() && view->isBroadcast())
      continue;
    if (view && isLoad(&op) && !view->isBroadcast())
      ++streams;
    else if (view && isLoad(&op) && view->bounds.empty())
      sharedBytes += getByteSize(view->element);
    auto gather = dyn_cast<GatherOp>(op);
    if (gather ? !buffers.contains(gather.getAddress())
               : isLoad(&op) && (view->bounds.empty() ||
                                 buffers.insert(getBuffer(view->address->get())).second))
      loadedBytes += getByteSize(op.getResult(0).getType());
  }
  // In a loop, a fold's totals are held all the time.
  for (FoldOp fold : fused.getOps<FoldOp>())
    for (int64_t *held : {&heldBytes, &leastHeldBytes})
      *held += phases.isPerLine(fold.getOperation()) || fused.foldsInLanes()
                   ? 0
                   : 4 * countWords(fold.getResultTypes());
  if (widestBytes == 0)
    widestBytes = std::max<int64_t>(widestShared, 1);
  for (Operation *collective : phases.getCollectives()) {
    int words = countWords(collective->getResultTypes());
    stateWords = std::max(stateWords, words);
    allStateWords += words;
    ops += words;
    int64_t own = -1;
    symbols.lookup(cast<CollectiveOpInterface>(collective).getCombinerAttr().getAttr())
        ->walk([&](Operation *op) {
          bool isWide = widestBytes < 8 && !isa<func::ReturnOp>(op) &&
                        llvm::any_of(op->getOperandTypes(), llvm::IsaPred<Float64Type>);
          widens |= isWide;
          own += !isa<arith::ConstantOp>(op) + isWide;
          combinesByFunction |=
              isa<math::MathDialect>(op->getDialect()) &&
              !isa<math::AbsFOp, math::CopySignOp, math::FmaOp, math::IsFiniteOp, math::IsNaNOp>(
                  op);
        });
    combinerOps = std::max(combinerOps, own / words);
  }
}

} // namespace kernelfuse::plan
