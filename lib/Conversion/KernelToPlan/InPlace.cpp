// Decides which results can be written over their arguments, with no temporary in between.

#include "InPlace.h"

#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"

using namespace mlir;

namespace kernelfuse::fusion {

namespace {
struct Placed {
  size_t region;
  const Access *access;
};
} // namespace

/// Whether only the thread that stores an element loads it.
static bool isPrivate(const Region &region, const Access &load, const Access &store) {
  if (!isa<plan::LoadOp>(load.op) || !isa<plan::StoreOp>(store.op) || load.indices != store.indices)
    return false;
  for (auto [d, size] : llvm::enumerate(region.sizes))
    if (!isUnit(size) &&
        llvm::none_of(store.indices, [&](AffineExpr index) { return index.isFunctionOfDim(d); }))
      return false;
  // A store with no index along the axes is made by one thread for all that share the line.
  return llvm::none_of(region.axes, [&](int64_t axis) { return isUnit(region.sizes[axis]); });
}

SmallVector<unsigned> orderInPlaceAccesses(Grouping &grouping, ArrayRef<int64_t> aliases) {
  DenseMap<const Buffer *, SmallVector<Placed, 1>> accesses;
  for (auto [number, region] : llvm::enumerate(grouping.regions))
    for (const Access &access : region.accesses)
      accesses[access.buffer].push_back({number, &access});

  SmallVector<unsigned> unsafe;
  for (auto [argument, result] : llvm::enumerate(aliases)) {
    if (result < 0)
      continue;
    // A result is stored once, before anything loads it.
    auto [region, store] = accesses.lookup(&grouping.getResult(result)).front();
    for (auto [reader, load] : accesses.lookup(&grouping.getArgument(argument))) {
      if (reader < region)
        continue;
      if (reader > region || !isPrivate(grouping.regions[region], *load, *store)) {
        unsafe.push_back(result);
        break;
      }
      cast<plan::LoadOp>(load->op).setAliased(true);
      cast<plan::StoreOp>(store->op).setAliased(true);
      if (store->op->isBeforeInBlock(load->op))
        store->op->moveAfter(load->op);
    }
  }
  return unsafe;
}

} // namespace kernelfuse::fusion
