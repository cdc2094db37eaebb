// Makes the plan's loops from a region that is complete. Stores along unrelated dimensions go to
// loops of their own, as one grid over both would repeat each one's work for all of the other.

#include "LoopParts.h"

#include "kernelfuse/Support/Limits.h"

using namespace mlir;

namespace kernelfuse::fusion {

/// Views were made before the region had all its dimensions.
static void completeViews(plan::FusedOp fused, Emitter &host) {
  auto complete = [&](MutableOperandRange values, int64_t fill) {
    values.append(Values(fused.getSizes().size() - values.size(), host.i64(fill)));
  };
  for (Operation &op : *fused.getBody()) {
    if (std::optional<plan::View> view = plan::getView(&op))
      complete(view->strides, 0);
    if (auto store = dyn_cast<plan::StoreOp>(op); store && !store.getPer().empty())
      complete(store.getPerMutable(), 1);
    plan::forgetRows(&op);
  }
}

/// For each store, the dimensions along which several blocks share it.
static SmallVector<plan::Dims> findFreeDims(plan::FusedOp fused) {
  plan::Loop loop(fused);
  SmallVector<plan::Dims> found;
  for (Operation &op : *fused.getBody())
    if (plan::isStore(&op))
      found.push_back((loop.getDims(&op) | plan::getSharedDims(&op)) & ~loop.whole &
                      ~plan::stepDim);
  return found;
}

static LogicalResult trim(plan::FusedOp fused) {
  plan::eraseUnneeded(fused);
  plan::Loop loop(fused);
  plan::Dims used = loop.whole | loop.shared;
  for (Operation &op : *fused.getBody())
    used |= loop.getDims(&op);
  Location loc = loop.carries.front().getLoc();
  int64_t elements = 1;
  for (int64_t d : plan::listDims(loop.whole)) {
    std::optional<int64_t> size = loop.getSize(d);
    if (!size)
      return emitError(loc, "the step mixes its state along a dimension of dynamic size, which a "
                            "block must hold whole; make that size static");
    elements *= static_cast<int64_t>(
        llvm::PowerOf2Ceil(std::clamp<int64_t>(*size, 1, 2 * maxStepElements)));
    if (elements > maxStepElements)
      return emitError(loc) << "the step mixes more than " << maxStepElements
                            << " elements with one another, with each size rounded up to a power "
                               "of two, and a block "
                               "must hold them all; use a smaller state, or several recurrences";
  }
  plan::setDimensions(fused, plan::listDims(used), Value(), Value());
  return success();
}

FailureOr<SmallVector<plan::FusedOp, 2>> separateLoops(plan::FusedOp fused, Emitter &host) {
  completeViews(fused, host);
  plan::eraseUnneeded(fused);
  SmallVector<plan::Dims> free = findFreeDims(fused), widest = free;
  llvm::sort(widest, [](plan::Dims one, plan::Dims other) {
    return std::pair(llvm::popcount(one), one) > std::pair(llvm::popcount(other), other);
  });
  for (plan::Dims &dims : free)
    dims = *llvm::find_if(widest, [&](plan::Dims all) { return (dims & ~all) == 0; });
  SmallVector<plan::FusedOp, 2> parts;
  for (plan::Dims dims : SetVector<plan::Dims>(llvm::from_range, free)) {
    plan::FusedOp part = parts.emplace_back(cast<plan::FusedOp>(host.clone(*fused)));
    auto *next = free.begin();
    for (Operation &op : llvm::make_early_inc_range(*part.getBody()))
      if (plan::isStore(&op) && *next++ != dims)
        op.erase();
    if (failed(trim(part)))
      return failure();
  }
  fused.erase();
  return parts;
}

} // namespace kernelfuse::fusion
