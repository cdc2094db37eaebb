// Maps a region's serial dimension to lanes and registers instead of a loop.

#include "Lanes.h"

#include "kernelfuse/Dialect/Plan/IR/Folding.h"
#include "kernelfuse/Dialect/Plan/IR/Phases.h"

using namespace mlir;

namespace kernelfuse::plan {

/// What varies along the lines must have its components side by side, and something must.
static bool liesSideBySide(FusedOp fused, Expectation &expected) {
  Phases phases(fused);
  bool isSeen = false;
  for (Operation &op : *fused.getBody()) {
    std::optional<View> view = getView(&op);
    if (!view || phases.isPerLine(&op) || isConstantZero(view->strides[0].get()))
      continue;
    if (expected.get(view->strides[0].get()) != 1)
      return false;
    isSeen = true;
  }
  return isSeen;
}

/// Lets the access happen only where `bound` holds.
static void confine(Operation *access, Value bound, Emitter &e) {
  if (auto load = dyn_cast<LoadOp>(access))
    return load.getBoundsMutable().append(bound);
  if (auto store = dyn_cast<StoreOp>(access))
    return store.getBoundsMutable().append(bound);
  OpOperand &condition = isLoad(access) ? cast<GatherOp>(access).getConditionMutable()
                                        : cast<ScatterOp>(access).getConditionMutable();
  condition.set(e(condition.get()) & e(bound));
}

bool moveTurnsToLanes(FusedOp fused, Expectation &expected, Emitter &host) {
  std::optional<int64_t> count = host(fused.getSizes().front()).getConstant();
  if (!fused.hasComponents() || fused.getSerial().size() > 1 || !count || !fitsLanes(*count) ||
      !liesSideBySide(fused, expected))
    return false;
  Folding folding(*fused.getBody(), fused.getSerial());
  auto last = static_cast<int64_t>(fused.getSizes().size() - 1);
  SmallVector<int64_t> order = llvm::to_vector(llvm::seq_inclusive<int64_t>(1, last));
  order.push_back(0);
  fused.setSerial({});
  setDimensions(fused, order, Value(), Value());
  // Lanes synchronize in groups of a power of two, so some may have no component.
  auto padded = static_cast<int64_t>(llvm::bit_ceil<uint64_t>(*count));
  fused.getSizesMutable()[last].set(host.i64(padded));

  Emitter e(fused.getLoc(), fused.getBody(), /*straightLine=*/true);
  e.setInsertionPointToStart(fused.getBody());
  Value isFirst = WithinOp::create(e, last, host.i64(0), host.i64(1)),
        isThere = WithinOp::create(e, last, host.i64(0), host.i64(*count));
  for (Operation &op : *fused.getBody()) {
    e.setInsertionPoint(&op);
    if (!folding.isInLoop(&op)) {
      if (isStore(&op))
        confine(&op, isFirst, e);
    } else if (padded > *count && (isLoad(&op) || isStore(&op))) {
      if (auto load = dyn_cast<LoadOp>(op); !load || !isConstantZero(load.getStrides().back()))
        confine(&op, isThere, e);
    } else if (auto fold = dyn_cast<FoldOp>(op); fold && padded > *count) {
      fold.getInputsMutable().assign(
          e.selectEach(e(isThere), fold.getInputs(), fold.getIdentity()));
    }
  }
  eraseDeadOps(*fused.getBody());
  return true;
}

} // namespace kernelfuse::plan
