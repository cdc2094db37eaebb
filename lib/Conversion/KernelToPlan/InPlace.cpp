// Decides which results can be written over their arguments, with no temporary in between.

#include "InPlace.h"

#include "kernelfuse/Dialect/Plan/IR/Accesses.h"

using namespace mlir;

namespace kernelfuse::fusion {

namespace {
struct Placed {
  size_t region;
  const Access *access;
};
} // namespace

/// One thread has all the components of an element.
static bool isSameOrComponent(AffineExpr one, AffineExpr other) {
  return one == other || (isa<AffineConstantExpr>(one) && isa<AffineConstantExpr>(other));
}

/// Whether only the thread that stores an element loads it.
static bool isPrivate(const Region &region, const Access &load, const Access &store) {
  if (region.loop || !isa<plan::LoadOp>(load.op) || !isa<plan::StoreOp>(store.op) ||
      !llvm::equal(load.indices, store.indices, isSameOrComponent))
    return false;
  for (auto [d, size] : llvm::enumerate(region.sizes))
    if (!isUnit(size) &&
        llvm::none_of(store.indices, [&](AffineExpr index) { return index.isFunctionOfDim(d); }))
      return false;
  // A store with no index along the axes is made by one thread for all that share the line.
  return llvm::none_of(region.axes, [&](int64_t axis) { return isUnit(region.sizes[axis]); });
}

/// Gives false if the store could come before one of the loads.
static bool order(Grouping &grouping, Placed placed, ArrayRef<Placed> loads) {
  auto [region, store] = placed;
  for (auto [reader, load] : loads) {
    if (reader < region)
      continue;
    if (reader > region || !isPrivate(grouping.regions[region], *load, *store))
      return false;
    cast<plan::LoadOp>(load->op).setAliased(true);
    cast<plan::StoreOp>(store->op).setAliased(true);
    if (store->op->isBeforeInBlock(load->op))
      store->op->moveAfter(load->op);
  }
  return true;
}

SmallVector<unsigned> orderInPlaceAccesses(Grouping &grouping, ArrayRef<int64_t> aliases) {
  DenseMap<const Buffer *, SmallVector<Placed, 1>> loads, stores;
  for (auto [number, region] : llvm::enumerate(grouping.regions))
    for (const Access &access : region.accesses)
      (plan::isLoad(access.op) ? loads : stores)[access.buffer].push_back({number, &access});

  SmallVector<unsigned> unsafe;
  for (auto [argument, result] : llvm::enumerate(aliases)) {
    if (result < 0)
      continue;
    ArrayRef<Placed> reads = loads[&grouping.getArgument(argument)];
    if (!llvm::all_of(stores[&grouping.getResult(result)],
                      [&](Placed store) { return order(grouping, store, reads); }))
      unsafe.push_back(result);
  }
  return unsafe;
}

} // namespace kernelfuse::fusion
