// What a region's strided views allow: merged dimensions and vector accesses, under which guards.

#include "Guards.h"

#include "kernelfuse/Support/Hardware.h"
#include "kernelfuse/Target/ParameterLayout.h"

using namespace mlir;

namespace kernelfuse::plan {

static SmallVector<View> getViews(FusedOp fused) {
  SmallVector<View> views;
  for (Operation &op : *fused.getBody())
    if (std::optional<View> view = getView(&op))
      views.push_back(*view);
  return views;
}

/// Whether dimensions `d` and `d + 1` could be one, if the strides turn out right.
static bool canMerge(FusedOp fused, unsigned d) {
  if (llvm::is_contained(fused.getAxes(), d) != llvm::is_contained(fused.getAxes(), d + 1))
    return false;
  for (IndexOp index : fused.getOps<IndexOp>())
    if (index.getDimension() == d || index.getDimension() == d + 1)
      return false;
  return llvm::all_of(getViews(fused), [&](const View &view) {
    return isConstantZero(view.strides[d].get()) == isConstantZero(view.strides[d + 1].get());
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
  SmallVector<int64_t> axes;
  for (int64_t axis : fused.getAxes())
    if (axis != d)
      axes.push_back(axis - (axis > d));
  fused.setAxes(axes);
  for (IndexOp index : fused.getOps<IndexOp>())
    index.setDimension(index.getDimension() - (index.getDimension() > d));
  return guard;
}

Int assumeMerged(FusedOp fused, Emitter &host) {
  Int guard = host.boolean(true);
  for (unsigned d = fused.getSizes().size() - 1; d > 0; --d)
    if (canMerge(fused, d - 1))
      guard = merge(fused, d - 1, host) & guard;
  return guard;
}

Int assumeContiguous(FusedOp fused, Emitter &host) {
  Int guard = host.boolean(true);
  // For each group of components, where they start.
  DenseMap<int, Int> starts;
  for (const View &view : getViews(fused)) {
    if (ComponentAttr component = view.component) {
      int64_t offset = component.getIndex() * getByteSize(view.element);
      Int start = host(view.address->get()) - offset;
      guard = start.equals(starts.try_emplace(component.getTensor(), start).first->second) & guard;
    }
    OpOperand &last = view.strides[view.strides.size() - 1];
    if (isConstantZero(last.get()))
      continue;
    guard = host(last.get()).equals(view.getPitch()) & guard;
    last.set(host.i64(view.getPitch()));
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

/// The bits that must be 0 for the view to move in aligned vectors.
static Int findStrayBits(const View &view, int width, Emitter &host) {
  OperandRange strides = view.strides.getAsOperandRange();
  int64_t size = getByteSize(view.element), elements = isConstantZero(strides.back()) ? 1 : width;
  Int address = host(view.address->get());
  if (ComponentAttr component = view.component) {
    elements = component.getChunk() * (component.getChunk() == component.getCount() ? elements : 1);
    address = address - component.getIndex() % component.getChunk() * size;
  }
  if (elements == 1)
    return host.i64(0);
  int64_t bytes = std::min<int64_t>(elements * size, vectorBytes);
  Int stray = address & (bytes - 1);
  for (Value stride : strides.drop_back())
    stray = (host(stride) & (bytes / size - 1)) | stray;
  return stray;
}

Int allowsVectors(FusedOp fused, const Phases &phases, int width, Emitter &host) {
  Int stray =
      phases.allowsPartialVectors() ? host.i64(0) : host(fused.getSizes().back()) & (width - 1);
  for (Operation &op : *fused.getBody()) {
    if (std::optional<View> view = getView(&op))
      stray = findStrayBits(*view, width, host) | stray;
    if (std::optional<Indexed> access = getIndexed(&op); access && !access->row.empty()) {
      int64_t size = getByteSize(access->element),
              bytes = std::min<int64_t>(width * size, vectorBytes);
      stray = (host(access->row[0]) ^ 1) | (host(access->row[1]) & (bytes / size - 1)) |
              (host(access->address) & (bytes - 1)) | stray;
    }
  }
  // Known to fail if the size alone does, whatever the addresses are.
  if (std::optional<int64_t> size = host(fused.getSizes().back()).getConstant())
    if (*size % width != 0 && !phases.allowsPartialVectors())
      return host.boolean(false);
  return stray.equals(0);
}

Int isDenserAlongLines(FusedOp fused, const Phases &phases, Emitter &host) {
  if (phases.lineDimensions.empty())
    return host.boolean(true);
  int64_t axis = fused.getAxes().back(), across = phases.lineDimensions.back();
  auto getDistance = [&](Value stride) { return host(stride).max(host(stride) * -1); };
  for (const View &view : getViews(fused))
    if (!isConstantZero(view.strides[axis].get()) && !isConstantZero(view.strides[across].get()))
      return getDistance(view.strides[axis].get()) <= getDistance(view.strides[across].get());
  return host.boolean(axis > across);
}

Int copiesInPlace(FusedOp fused, Emitter &host) {
  auto load = dyn_cast<LoadOp>(fused.getBody()->front());
  auto store = dyn_cast_if_present<StoreOp>(fused.getBody()->front().getNextNode());
  if (!load || !store || store->getNextNode() || !store.getAliased() || store.getValue() != load)
    return host.boolean(false);
  Int same = host.boolean(true);
  for (auto [from, to] : llvm::zip_equal(load->getOperands(), store->getOperands().drop_front()))
    same = host(from).equals(host(to)) & same;
  return same;
}

} // namespace kernelfuse::plan
