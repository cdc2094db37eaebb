// Along which dimension each view of a loop is contiguous, and how wide its vectors are.

#include "LoopAccesses.h"

#include "Guards.h"
#include "kernelfuse/Support/Hardware.h"
#include "kernelfuse/Target/ParameterLayout.h"

using namespace mlir;

namespace kernelfuse::plan {

/// The indices that no vector may lie across.
static Values getEnds(FusedOp fused, const View &view, int64_t along) {
  Values ends{fused.getSizes()[along]};
  for (WithinOp bound : view.bounds)
    if (bound.getDimension() == along)
      ends.append({bound.getFrom(), bound.getTo()});
  return ends;
}

/// Of these dimensions, the one with the smallest expected stride, or 0 if there is none.
static int findDensest(const Loop &loop, const View &view, Dims dims, Expectation &expected) {
  auto getDistance = [&](int64_t d) {
    int64_t stride = expected.get(view.strides[d].get()).value_or(INT64_MAX);
    return stride == 0 || loop.getSize(d) == 1 ? INT64_MAX : std::abs(stride);
  };
  int64_t along = -1;
  for (int64_t d : listDims(dims))
    along = along < 0 || getDistance(d) <= getDistance(along) ? d : along;
  return static_cast<int>(std::max<int64_t>(along, 0));
}

/// With the widest vectors, of `bits` elements or a divisor, that lie across no end.
static void setVectors(const Loop &loop, Operation *op, int along, int64_t bits,
                       Expectation &expected) {
  View view = *getView(op);
  int64_t bytes = getByteSize(view.element);
  bits |= vectorBytes / bytes | expected.get(view.address->get()).value_or(0) / bytes;
  for (Value end : getEnds(loop.fused, view, along))
    bits |= expected.get(end).value_or(1);
  auto width = static_cast<int>(bits & -bits);
  setAccess(op,
            AccessAttr::get(op->getContext(), width > 1 ? AccessMode::Vector : AccessMode::Single,
                            width, 0, along));
}

void expectAccesses(const Loop &loop, Expectation &expected) {
  for (Operation &op : *loop.fused.getBody()) {
    std::optional<View> view = getView(&op);
    if (!view)
      continue;
    Dims dims = loop.getDims(&op) & ~(llvm::is_contained(loop.keeps, &op) ? stepDim : 0);
    int along = findDensest(loop, *view, dims, expected);
    // Bins are added to one element at a time, so neighbouring lanes should have neighbours.
    auto store = dyn_cast<StoreOp>(op);
    int64_t bits =
        dims == 0 || (store && store.getBins()) || expected.get(view->strides[along].get()) != 1;
    for (auto [d, stride] : llvm::enumerate(view->strides.getAsOperandRange()))
      bits |= std::cmp_equal(d, along) ? 0 : expected.get(stride).value_or(0);
    setVectors(loop, &op, along, bits, expected);
  }
}

Int assumeTurned(FusedOp fused, bool turnsAll, Expectation &expected, Emitter &host) {
  Loop loop(fused);
  auto loads = llvm::filter_to_vector(fused.getOps<LoadOp>(), [&](LoadOp load) {
    Dims dims = loop.getDims(load.getResult());
    return (dims & stepDim) != 0 && (dims & ~stepDim & ~loop.whole) != 0 &&
           getBuffer(load.getAddress()).getDefiningOp<AddressOp>();
  });
  // Those that vary along the most lines weigh most.
  auto count = [&](LoadOp load) {
    return llvm::popcount(loop.getDims(load.getResult()) & ~loop.whole);
  };
  if (loads.empty())
    return host.boolean(false);
  int most = count(*llvm::max_element(
      loads, [&](LoadOp one, LoadOp other) { return count(one) < count(other); }));
  llvm::erase_if(loads, [&](LoadOp load) { return count(load) < most; });
  // A gradient's cotangents come last, and have the layout of our own results.
  llvm::sort(loads, [](LoadOp one, LoadOp other) {
    auto getPlace = [](LoadOp load) {
      return getBuffer(load.getAddress()).getDefiningOp<AddressOp>().getNumber();
    };
    return getPlace(one) != getPlace(other) ? getPlace(one) < getPlace(other)
                                            : one->isBeforeInBlock(other);
  });
  if (turnsAll && loads.size() == 1)
    return host.boolean(false);
  Int guard = host.boolean(true);
  for (LoadOp load : ArrayRef(loads).take_front(turnsAll ? loads.size() : 1)) {
    View view = *getView(load);
    int along = view.access.getAlong() != 0
                    ? 0
                    : findDensest(loop, view, loop.getDims(load.getResult()) & ~stepDim, expected);
    guard = host(view.strides[along].get()).equals(1) &
            !host(view.strides[view.access.getAlong()].get()).equals(1) & guard;
    setVectors(loop, load, along, 0, expected);
  }
  return guard;
}

Int assumeVectors(FusedOp fused, Emitter &host) {
  Int guard = host.boolean(true);
  for (View &view : getViews(fused)) {
    if (!view.hasMode(AccessMode::Vector))
      continue;
    int along = view.access.getAlong(), width = view.access.getWidth();
    Int bits = host.i64(0);
    for (Value end : getEnds(fused, view, along))
      bits = host(end) | bits;
    for (auto [d, stride] : llvm::enumerate(view.strides.getAsOperandRange()))
      bits = std::cmp_equal(d, along) ? bits : host(stride) | bits;
    guard = (bits & (width - 1)).equals(0) &
            (host(view.address->get()) & (width * getByteSize(view.element) - 1)).equals(0) &
            host(view.strides[along].get()).equals(1) & guard;
    view.strides[along].set(host.i64(1));
  }
  return guard;
}

void dropVectors(FusedOp fused) {
  for (Operation &op : *fused.getBody())
    if (std::optional<View> view = getView(&op))
      setAccess(
          &op, AccessAttr::get(op.getContext(), AccessMode::Single, 1, 0, view->access.getAlong()));
}

} // namespace kernelfuse::plan
