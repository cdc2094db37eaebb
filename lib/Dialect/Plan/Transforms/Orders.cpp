// Turns a region so that it goes through memory forwards, and in the order of the addresses.

#include "Orders.h"

#include "Guards.h"
#include "kernelfuse/Target/ParameterLayout.h"

using namespace mlir;

namespace kernelfuse::plan {

static bool reducesInOrder(FusedOp fused) {
  return !llvm::all_of(fused.getOps<ReduceOp>(), std::mem_fn(&ReduceOp::getCommutes));
}

static bool goesBackwards(FusedOp fused, unsigned d, Expectation &expected) {
  bool isSeen = false;
  for (Operation &op : *fused.getBody()) {
    std::optional<View> view = getView(&op);
    if (getIndexedDimension(&op) == d)
      return false;
    if (!view || isConstantZero(view->strides[d].get()))
      continue;
    if (expected.get(view->strides[d].get()).value_or(0) >= 0)
      return false;
    isSeen = true;
  }
  return isSeen;
}

void mirrorDimensions(FusedOp fused, Expectation &expected, Emitter &host) {
  for (auto [d, size] : llvm::enumerate(fused.getSizes())) {
    bool isAxis = llvm::is_contained(fused.getAxes(), d);
    if (!fused.getSerial().empty() || (isAxis && reducesInOrder(fused)) ||
        !goesBackwards(fused, d, expected))
      continue;
    for (View &view : getViews(fused)) {
      Int stride = host(view.strides[d].get());
      view.address->set(host(view.address->get()) +
                        stride * (host(size) - 1) * getByteSize(view.element));
      view.strides[d].set(stride * -1);
    }
    for (ScanOp scan : fused.getOps<ScanOp>())
      scan.setReverse(scan.getReverse() != isAxis);
  }
}

SmallVector<int64_t> findMemoryOrder(FusedOp fused, Expectation &expected) {
  auto hasRows = [](Operation &op) { return getIndexed(&op) && !getIndexed(&op)->row.empty(); };
  if (!fused.getSerial().empty() || llvm::any_of(*fused.getBody(), hasRows))
    return {};
  // Only a tile that is across lines can transpose, so loads that lie across them decide.
  bool followsLoads = !fused.getOps<CollectiveOpInterface>().empty() &&
                      fused.getAxes().back() + 1 == std::ssize(fused.getSizes());
  SmallVector<View> views = getViews(fused);
  auto isDenseAlongLines = [&](const View &view) {
    return expected.get(view.strides[fused.getAxes().back()].get()) == 1;
  };
  auto counts = [&](const View &view) {
    return !view.isBroadcast() && !(followsLoads && isStore(view.address->getOwner()));
  };
  bool transposes = followsLoads && llvm::any_of(views, [&](const View &view) {
                      return counts(view) && !isDenseAlongLines(view);
                    });
  SmallVector<int64_t> order;
  for (const View &view : views) {
    if (!counts(view) || (transposes && isDenseAlongLines(view)))
      continue;
    auto isOuter = [&](int64_t one, int64_t other) {
      return expected.get(view.strides[one].get()) > expected.get(view.strides[other].get());
    };
    if (order.empty()) {
      llvm::append_range(order, llvm::seq(std::ssize(view.strides)));
      llvm::sort(order, [&](int64_t one, int64_t other) {
        return isOuter(one, other) || (!isOuter(other, one) && one < other);
      });
    }
    if (!llvm::is_sorted(order, isOuter) || expected.get(view.strides[order.back()].get()) != 1)
      return {};
  }
  auto axes = llvm::filter_to_vector(
      order, [&](int64_t d) { return llvm::is_contained(fused.getAxes(), d); });
  bool needsAxesInOrder = reducesInOrder(fused) || !fused.getOps<ScanOp>().empty();
  if (followsLoads && !order.empty() && axes.back() == order.back() &&
      llvm::any_of(fused.getOps<StoreOp>(), [&](StoreOp store) {
        View view = *getView(store);
        return !view.isBroadcast() && expected.get(view.strides[order.back()].get()) != 1;
      }))
    return {};
  if (llvm::is_sorted(order) || (needsAxesInOrder && !llvm::is_sorted(axes)))
    return {};
  return order;
}

} // namespace kernelfuse::plan
