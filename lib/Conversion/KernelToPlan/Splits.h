// Where to split work that is too much for one region, so that few bytes are moved twice.
#pragma once

#include "Preludes.h"
#include "Roots.h"
#include "kernelfuse/Target/RegionLimits.h"

namespace kernelfuse::fusion {

/// The most that one region of some shape holds.
struct Capacity {
  /// A region of one element is neither unrolled nor needs variants, so it holds more.
  Capacity(const RegionLimits &limits, llvm::ArrayRef<mlir::AffineExpr> sizes);
  int64_t views, ops;
};

/// Brings together the roots that share values, stage by stage, and otherwise keeps their order.
void orderByRelation(Dataflow &flow, const Preludes &preludes, llvm::MutableArrayRef<Root> roots);

/// For each value, the position of the last root that needs it.
llvm::DenseMap<mlir::Value, size_t> findLastReaders(Dataflow &flow, llvm::ArrayRef<Root> roots);

/// A place at which a region could end: the work that it then holds, and the bytes for each element
/// that must be moved again because of it.
struct Boundary {
  int64_t work, bytes;
};

/// The boundaries are in order, and the last leaves the region full. An earlier one takes more
/// launches, so it must move clearly fewer bytes for its work.
size_t chooseBoundary(llvm::ArrayRef<Boundary> boundaries);

/// The bytes of an element, or 0 if it is broadcast over some of `sizes`, and so costs little.
int64_t getMovedBytes(mlir::Value value, mlir::AffineMap indices,
                      llvm::ArrayRef<mlir::AffineExpr> sizes);

/// For one root's elements, in the order of `Dataflow::collect`: the values to keep so that each
/// part is within `capacity`.
Values chooseCutsToFit(Dataflow &flow, llvm::ArrayRef<Element> elements,
                       llvm::ArrayRef<mlir::AffineExpr> sizes, Capacity capacity,
                       llvm::function_ref<bool(mlir::Value)> isInMemory);

} // namespace kernelfuse::fusion
