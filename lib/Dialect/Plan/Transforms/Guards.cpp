// What a region's strided views allow: merged and contiguous dimensions, under which guards.

#include "Guards.h"

#include "kernelfuse/Target/ParameterLayout.h"

#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;

namespace kernelfuse::plan {

SmallVector<View> getViews(FusedOp fused) {
  SmallVector<View> views;
  for (Operation &op : *fused.getBody())
    if (std::optional<View> view = getView(&op))
      views.push_back(*view);
  return views;
}

bool canMerge(FusedOp fused, unsigned d, Expectation *expected) {
  if (llvm::is_contained(fused.getAxes(), d) != llvm::is_contained(fused.getAxes(), d + 1) ||
      llvm::is_contained(fused.getSerial(), d) != llvm::is_contained(fused.getSerial(), d + 1))
    return false;
  if (fused.foldsInLanes() && d + 2 == fused.getSizes().size())
    return false;
  for (Operation &op : *fused.getBody())
    if (getIndexedDimension(&op) == d || getIndexedDimension(&op) == d + 1)
      return false;
  return llvm::all_of(getViews(fused), [&](const View &view) {
    Value outer = view.strides[d].get(), inner = view.strides[d + 1].get();
    if (isConstantZero(outer) != isConstantZero(inner))
      return false;
    if (!expected)
      return true;
    std::optional<int64_t> pitch = expected->get(outer), step = expected->get(inner),
                           size = expected->get(fused.getSizes()[d + 1]);
    return !pitch || !step || !size || llvm::checkedMul(*step, *size) == pitch;
  });
}

static Int merge(FusedOp fused, unsigned d, Emitter &host) {
  Int guard = host.boolean(true), inner = host(fused.getSizes()[d + 1]);
  for (View &view : getViews(fused)) {
    guard = host(view.strides[d].get()).equals(host(view.strides[d + 1].get()) * inner) & guard;
    view.strides.erase(d);
  }
  fused.getSizesMutable()[d + 1].set(host(fused.getSizes()[d]) * inner);
  fused.getSizesMutable().erase(d);
  auto renumber = [&](ArrayRef<int64_t> dimensions) {
    SmallVector<int64_t> left;
    for (int64_t own : dimensions)
      if (own != d)
        left.push_back(own - (own > d));
    return left;
  };
  fused.setAxes(renumber(fused.getAxes()));
  fused.setSerial(renumber(fused.getSerial()));
  for (Operation &op : *fused.getBody())
    if (std::optional<unsigned> own = getIndexedDimension(&op))
      setIndexedDimension(&op, *own - (*own > d));
  return guard;
}

Int assumeMerged(FusedOp fused, Expectation *expected, Emitter &host, bool mergesRows) {
  Int guard = host.boolean(true);
  for (int64_t d = std::ssize(fused.getSizes()) - (mergesRows ? 1 : 2); d > 0; --d)
    if (canMerge(fused, d - 1, expected))
      guard = merge(fused, d - 1, host) & guard;
  return guard;
}

Int assumeExpectedStrides(FusedOp fused, Expectation &expected, Emitter &host) {
  Int guard = host.boolean(true);
  for (const View &view : getViews(fused))
    for (int64_t axis : fused.getAxes())
      if (std::optional<int64_t> stride = expected.get(view.strides[axis].get())) {
        guard = host(view.strides[axis].get()).equals(*stride) & guard;
        view.strides[axis].set(host.i64(*stride));
      }
  return guard;
}

bool isApart(const View &view, Expectation &expected) {
  Value step = view.strides.getAsOperandRange().back();
  return !view.component && !isConstantZero(step) && expected.get(step).value_or(1) != 1;
}

Int assumeContiguous(const View &view, size_t dimension, Emitter &host) {
  OpOperand &stride = view.strides[dimension];
  if (isConstantZero(stride.get()))
    return host.boolean(true);
  Int guard = host(stride.get()).equals(view.getPitch());
  // The offsets of gathers may have it too.
  Operation *fused = stride.getOwner()->getParentOp();
  for (Operation &op : fused->getRegion(0).front())
    if (isa<arith::MulIOp>(op))
      op.replaceUsesOfWith(stride.get(), host.i64(view.getPitch()));
  stride.set(host.i64(view.getPitch()));
  return guard;
}

Int assumeContiguous(FusedOp fused, Emitter &host, function_ref<bool(const View &)> isLeft) {
  Int guard = host.boolean(true);
  // For each group of components, where they start.
  DenseMap<int, Int> starts;
  for (const View &view : getViews(fused)) {
    if (ComponentAttr component = view.component) {
      int64_t offset = component.getIndex() * getByteSize(view.element);
      Int start = host(view.address->get()) - offset;
      guard = start.equals(starts.try_emplace(component.getTensor(), start).first->second) & guard;
    }
    if (!isLeft || !isLeft(view))
      guard = assumeContiguous(view, view.strides.size() - 1, host) & guard;
  }
  return guard;
}

Int assumeRowsJoin(FusedOp fused, Emitter &host) {
  Int guard = host.boolean(true), columns = host(fused.getSizes().back());
  for (const View &view : getViews(fused)) {
    OpOperand &stride = view.strides[fused.getAxes().front()];
    if (!isStaged(fused, view))
      continue;
    guard = host(stride.get()).equals(columns) & guard;
    stride.set(columns);
  }
  return guard;
}

static Int getDistance(Value stride, Emitter &host) { return host(stride).max(host(stride) * -1); }

Int isDenserAlongLines(FusedOp fused, const Phases &phases, Emitter &host) {
  if (phases.lineDimensions.empty())
    return host.boolean(true);
  int64_t axis = fused.getAxes().back(), across = phases.lineDimensions.back();
  for (const View &view : getViews(fused))
    if (!isConstantZero(view.strides[axis].get()) && !isConstantZero(view.strides[across].get()))
      return getDistance(view.strides[axis].get(), host) <=
             getDistance(view.strides[across].get(), host);
  return host.boolean(axis > across);
}

Int assumeNear(FusedOp fused, int64_t most, Emitter &host) {
  Int bits = host.i64(1);
  for (int64_t axis : fused.getAxes())
    bits = host(fused.getSizes()[axis]) * bits;
  for (const View &view : getViews(fused)) {
    Int span = host.i64(0);
    for (int64_t axis : fused.getAxes())
      span = getDistance(view.strides[axis].get(), host) * host(fused.getSizes()[axis]) + span;
    bits = span | bits;
  }
  for (WithinOp bound : fused.getOps<WithinOp>())
    if (llvm::is_contained(fused.getAxes(), bound.getDimension()))
      bits = getDistance(bound.getFrom(), host) | getDistance(bound.getTo(), host) | bits;
  fused.setNear(true);
  return bits.isBelow(most);
}

Int copiesInPlace(FusedOp fused, Emitter &host) {
  auto load = dyn_cast<LoadOp>(fused.getBody()->front());
  auto store = dyn_cast_if_present<StoreOp>(fused.getBody()->front().getNextNode());
  if (!load || !store || store->getNextNode() || !store.getAliased() || store.getValue() != load ||
      !load.getBounds().empty() || !store.getBounds().empty())
    return host.boolean(false);
  Int same = host.boolean(true);
  for (auto [from, to] : llvm::zip_equal(load->getOperands(), store->getOperands().drop_front()))
    same = host(from).equals(host(to)) & same;
  return same;
}

} // namespace kernelfuse::plan
