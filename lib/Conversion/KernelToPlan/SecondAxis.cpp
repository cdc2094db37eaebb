// Regions whose collectives work along two sets of axes.

#include "SecondAxis.h"

#include "kernelfuse/Dialect/Plan/IR/Folding.h"
#include "kernelfuse/Dialect/Plan/IR/Phases.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;

namespace kernelfuse::fusion {

/// A part takes at least so many turns, so that partial results are fewer than the elements.
static constexpr int64_t leastTurns = 4;

static bool isFold(const Region &region, Operation *op) {
  return isa<plan::CollectiveOpInterface>(op) && region.ownAxes.lookup(op) != region.axes;
}

/// The elements along the serial dimensions, or along all others, if that is known.
static std::optional<uint64_t> countElements(const Region &region, bool serial) {
  uint64_t count = 1;
  for (auto [d, size] : llvm::enumerate(region.sizes)) {
    if (llvm::is_contained(region.serial, d) != serial)
      continue;
    auto known = dyn_cast<AffineConstantExpr>(size);
    if (!known)
      return std::nullopt;
    count = llvm::SaturatingMultiply<uint64_t>(count, known.getValue());
  }
  return count;
}

/// Each block takes all of a scan's few components, unless that is known to leave most of the chip
/// idle for long.
static bool isDistributed(const Region &region, Block &body, const RegionLimits &limits) {
  std::optional<uint64_t> turns = countElements(region, true), rest = countElements(region, false);
  if (body.getOps<plan::ScanOp>().empty() || !turns || std::cmp_greater(*turns, limits.components))
    return true;
  uint64_t few = limits.busyElements / 128;
  return rest && *rest < few && *rest * *turns > 64 * few;
}

/// Whether the loop takes elements that are neighbours in memory in different turns.
static bool stridesAcross(const Region &region, const Access &access) {
  // Most stores to temporaries are dropped later.
  if (plan::isStore(access.op) && access.buffer->address.getDefiningOp<plan::TemporaryOp>())
    return false;
  auto follows = [&](int64_t d) {
    return llvm::any_of(access.indices, [&](AffineExpr index) { return index.isFunctionOfDim(d); });
  };
  if (!llvm::all_of(llvm::seq(std::ssize(region.sizes)), follows))
    return false;
  AffineExpr last = *llvm::find_if(llvm::reverse(access.indices),
                                   [](AffineExpr index) { return !index.isSymbolicOrConstant(); });
  return llvm::any_of(region.serial, [&](int64_t d) { return last.isFunctionOfDim(d); });
}

/// All that the stores outside the loop need, down to the folds.
static plan::Operations getFinish(Block &body, const plan::Folding &folding) {
  DenseSet<Operation *> needed;
  plan::Operations finish;
  for (Operation &op : llvm::reverse(body)) {
    if (plan::isStore(&op) ? folding.isInLoop(&op) : !needed.contains(&op))
      continue;
    finish.push_back(&op);
    // A fold's identity is needed again.
    SetVector<Value> used = getUsedValues(&op);
    for (Value value : folding.isInLoop(&op)
                           ? ValueRange(op.getOperands().take_back(op.getNumResults()))
                           : ValueRange(used.getArrayRef()))
      needed.insert(value.getDefiningOp());
  }
  std::ranges::reverse(finish);
  return finish;
}

bool suitsSerialLoop(const Region &region, const RegionLimits &limits) {
  if (limits.isCpu)
    return false;
  Block &body = *region.body;
  auto folds = [&](Operation *op) { return isFold(region, op); };
  plan::Folding folding(body, region.serial, folds);
  bool distributed = isDistributed(region, body, limits);
  for (Operation *op : llvm::make_filter_range(llvm::make_pointer_range(body), folds))
    if (auto reduce = dyn_cast<plan::ReduceOp>(op);
        !reduce || (distributed && !reduce.getCommutes()))
      return false;
  if (!folding.isOneLoop() || llvm::any_of(region.sizes, isUnit))
    return false;
  // A loop would fetch each sector many times, so such components must go to lanes.
  bool mayUseLanes =
      !distributed && plan::fitsLanes(static_cast<int64_t>(*countElements(region, true)));
  auto isScattered = [&](const Access &each) { return stridesAcross(region, each); };
  auto waits = [&](Operation *op) { return isa<plan::CollectiveOpInterface>(op) && !folds(op); };
  return (mayUseLanes || llvm::none_of(region.accesses, isScattered)) &&
         (!distributed || llvm::none_of(getFinish(body, folding), waits));
}

/// Moves what comes after the loop to a region of its own, which reduces the parts' results.
static plan::FusedOp splitOffFinish(plan::FusedOp fused, Emitter &host) {
  int64_t rank = std::ssize(fused.getSizes());
  SmallVector<int64_t> kept{0};
  llvm::append_range(kept, llvm::seq(fused.getSerial().back() + 1, rank));
  Values strides(rank, host.i64(0));
  Int count = host.i64(1);
  for (int64_t d : llvm::reverse(kept)) {
    strides[d] = count;
    count = host(fused.getSizes()[d]) * count;
  }
  plan::Operations ops =
      getFinish(*fused.getBody(), plan::Folding(*fused.getBody(), fused.getSerial()));
  auto finish = cast<plan::FusedOp>(fused->cloneWithoutRegions());
  OpBuilder first = OpBuilder::atBlockEnd(fused.getBody()),
            second = OpBuilder::atBlockEnd(&finish.getRegion().emplaceBlock());
  IRMapping mapping;
  for (Operation *op : ops) {
    auto fold = dyn_cast<plan::FoldOp>(op);
    if (!fold) {
      second.clone(*op, mapping);
      continue;
    }
    Values partials, identity;
    for (auto [result, none] : llvm::zip(fold.getOutputs(), fold.getIdentity())) {
      Value address = plan::TemporaryOp::create(host, count * getByteSize(result.getType()));
      plan::StoreOp::create(first, op->getLoc(), result, address, strides);
      partials.push_back(plan::LoadOp::create(second, op->getLoc(), result.getType(), address,
                                              ValueRange(), strides, /*aliased=*/false,
                                              plan::ComponentAttr(), plan::AccessAttr()));
      identity.push_back(mapping.lookupOrDefault(none));
    }
    mapping.map(fold.getOutputs(),
                plan::ReduceOp::create(second, op->getLoc(), fold.getResultTypes(),
                                       fold.getCombiner(), partials, identity, /*commutes=*/true)
                    .getOutputs());
  }
  for (Operation *store : llvm::make_filter_range(ops, plan::isStore))
    store->erase();
  plan::eraseDeadOps(*fused.getBody());
  finish.setAxes({0});
  finish.setSerial({});
  finish.setDistributed(false);
  finish.setReason("it combines the partial results of many blocks");
  plan::setDimensions(finish, kept, Value(), Value());
  return finish;
}

SmallVector<plan::FusedOp, 2> createSerialLoop(plan::FusedOp fused, const Region &region,
                                               const RegionLimits &limits, Emitter &host) {
  bool distributed = isDistributed(region, *fused.getBody(), limits), folds = false;
  for (plan::ReduceOp reduce : llvm::to_vector(fused.getOps<plan::ReduceOp>()))
    if (isFold(region, reduce)) {
      OpBuilder builder(reduce);
      reduce.replaceAllUsesWith(plan::FoldOp::create(builder, reduce.getLoc(),
                                                     reduce.getResultTypes(), reduce.getCombiner(),
                                                     reduce.getInputs(), reduce.getIdentity()));
      reduce.erase();
      folds = true;
    }
  if (!folds)
    return {fused};

  // The host's values come before the regions that use them.
  fused->remove();
  SmallVector<int64_t> order(distributed, -1);
  order.append(region.serial);
  fused.setSerial(llvm::to_vector(llvm::seq<int64_t>(distributed, std::ssize(order))));
  Int turns = host.i64(1), rest = host.i64(1);
  for (auto [d, size] : llvm::enumerate(fused.getSizes())) {
    bool isSerial = llvm::is_contained(region.serial, d);
    Int &count = isSerial ? turns : rest;
    count = host(size) * count;
    if (!isSerial)
      order.push_back(static_cast<int64_t>(d));
  }
  // A multiple of the multiprocessors, so that all have the same work.
  Int each = (rest + (limits.busyElements / limits.multiprocessors - 1)) / rest.max(1);
  Int wanted = host.select(rest < limits.busyElements / limits.multiprocessors * 4,
                           each * limits.multiprocessors,
                           (rest + (2 * limits.busyElements - 1)) / rest.max(1));
  plan::setDimensions(fused, order, wanted.min(turns / leastTurns).max(1), host.i64(0));
  fused.setDistributed(distributed);
  SmallVector<plan::FusedOp, 2> regions{fused};
  if (distributed)
    regions.push_back(splitOffFinish(fused, host));
  for (plan::FusedOp each : regions)
    host.insert(each);
  return regions;
}

} // namespace kernelfuse::fusion
