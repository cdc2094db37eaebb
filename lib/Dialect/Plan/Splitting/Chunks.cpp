// Cuts a loop's steps into chunks that run side by side.

#include "Splitting.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kernelfuse::plan {

static void confine(Operation *access, Value bound, Emitter &e) {
  e.setInsertionPoint(access);
  llvm::TypeSwitch<Operation *>(access)
      .Case<LoadOp, StoreOp>([&](auto op) { op.getBoundsMutable().append(bound); })
      .Case<GatherOp, ScatterOp>(
          [&](auto op) { op.getConditionMutable().set(e(op.getCondition()) & e(bound)); });
}

void cutIntoChunks(FusedOp fused, Chunks chunks, bool ignoresEnd, Emitter &host) {
  Loop loop(fused);
  Operations ops(llvm::make_pointer_range(*fused.getBody()));
  Int length = host(fused.getSizes().front());
  SmallVector<int64_t> from{0, -1};
  llvm::append_range(from, llvm::seq<int64_t>(1, std::ssize(fused.getSizes())));
  setDimensions(fused, from, host.i64(1), host.i64(0));
  fused.getSizesMutable().slice(0, 2).assign({host.i64(chunks.steps), chunks.count});

  Emitter e(fused.getLoc(), fused.getBody());
  e.setInsertionPointToStart(fused.getBody());
  auto isBefore = [&](Int end) {
    return WithinOp::create(e, 0, host.i64(0), end, /*whole=*/false, chunks.steps);
  };
  bool isRagged = (length % chunks.steps).getConstant() != 0;
  int64_t interval = std::max<int64_t>(loop.interval, 1);
  Int last = loop.isReverse() ? host.i64(0) : chunks.count - 1;
  Value exists = isBefore(length), isKept = isBefore(length.ceilDiv(interval) * interval),
        isLast = WithinOp::create(e, 1, last, last + 1);
  Int step = e(IndexOp::create(e, 1)) * chunks.steps + e(IndexOp::create(e, 0));
  for (Operation *op : ops) {
    e.setInsertionPoint(op);
    bool keeps = llvm::is_contained(loop.keeps, op);
    if (std::optional<View> view = getView(op))
      view->strides[1].set(host(view->strides[0].get()) * (chunks.steps / (keeps ? interval : 1)));
    if (auto carry = dyn_cast<CarryOp>(op)) {
      carry.setDimensions(listDims(toDims(carry.getDimensions()) | toDims(1)));
    } else if (auto advance = dyn_cast<AdvanceOp>(op)) {
      auto state = advance.getState().getDefiningOp<CarryOp>();
      if (isRagged && (state.getReverse() ||
                       (!ignoresEnd && llvm::any_of(state->getUsers(), llvm::IsaPred<LastOp>))))
        advance.getNextMutable().set(e.select(e(exists), advance.getNext(), state));
    } else if (auto total = dyn_cast<TotalOp>(op); total && isAlongSteps(total)) {
      total.getInputsMutable().assign(
          e.selectEach(e(exists), total.getInputs(), total.getIdentity()));
    } else if (auto bound = dyn_cast<WithinOp>(op); bound && bound.getDimension() == 0) {
      bound.setPitch(chunks.steps);
    } else if (getIndexedDimension(op) == 0U) {
      op->getResult(0).replaceAllUsesWith(step);
    } else if (llvm::is_contained(loop.finishes, op)) {
      confine(op, isLast, e);
    } else if (isRagged && (loop.getDims(op) & stepDim) != 0) {
      confine(op, keeps ? isKept : exists, e);
    }
  }
}

} // namespace kernelfuse::plan
