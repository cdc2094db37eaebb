// Views between a linalg op's operands and the space of its loops.

#include "Loops.h"

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace kernelfuse::import {

/// The loops that index a tensor, in the order of its dimensions, and the places of those.
static std::pair<SmallVector<int64_t>, SmallVector<int64_t>> getLoops(AffineMap map) {
  SmallVector<int64_t> loops, places;
  for (auto [d, index] : llvm::enumerate(map.getResults()))
    if (auto loop = dyn_cast<AffineDimExpr>(index)) {
      loops.push_back(loop.getPosition());
      places.push_back(static_cast<int64_t>(d));
    }
  return {loops, places};
}

bool isPlainIndexing(AffineMap map) {
  SmallVector<int64_t> loops = getLoops(map).first;
  return llvm::all_of(map.getResults(), llvm::IsaPred<AffineDimExpr, AffineConstantExpr>) &&
         llvm::all_of(loops, [&](int64_t loop) { return llvm::count(loops, loop) == 1; });
}

/// Joins each of `rank` dimensions to the last of `kept` that is not after it, or else to the
/// first.
static SmallVector<ReassociationIndices> group(int64_t rank, ArrayRef<int64_t> kept) {
  SmallVector<ReassociationIndices> groups(kept.size());
  for (int64_t d = 0; d < rank && !kept.empty(); ++d)
    groups[std::max<int64_t>(llvm::upper_bound(kept, d) - kept.begin() - 1, 0)].push_back(d);
  return groups;
}

/// Makes the tensor's dimensions those at `places` among `rank`. The others have size 1.
static Value spread(ImplicitLocOpBuilder &b, Value tensor, ArrayRef<int64_t> places, int64_t rank) {
  if (std::ssize(places) == rank)
    return tensor;
  auto type = cast<RankedTensorType>(tensor.getType());
  SmallVector<int64_t> shape(rank, 1);
  SmallVector<OpFoldResult> sizes(rank, b.getIndexAttr(1));
  for (auto [d, place] : llvm::enumerate(places)) {
    shape[place] = type.getDimSize(d);
    sizes[place] = tensor::getMixedSize(b, b.getLoc(), tensor, static_cast<int64_t>(d));
  }
  return tensor::ExpandShapeOp::create(b, type.clone(shape), tensor, group(rank, places), sizes);
}

/// The opposite.
static Value squeeze(ImplicitLocOpBuilder &b, Value tensor, ArrayRef<int64_t> places) {
  int64_t rank = std::ssize(kernel::getShape(tensor.getType()));
  return std::ssize(places) == rank
             ? tensor
             : tensor::CollapseShapeOp::create(b, tensor, group(rank, places));
}

/// Reorders dimensions that stand for the loops `from`, so that they stand for `to`.
static Value reorder(ImplicitLocOpBuilder &b, Value tensor, ArrayRef<int64_t> from,
                     ArrayRef<int64_t> to) {
  if (from == to)
    return tensor;
  auto order = llvm::map_to_vector(
      to, [&](int64_t loop) -> int64_t { return llvm::find(from, loop) - from.begin(); });
  Value empty = tensor::EmptyOp::create(
      b, applyPermutation(tensor::getMixedSizes(b, b.getLoc(), tensor), order),
      getElementTypeOrSelf(tensor));
  return linalg::TransposeOp::create(b, tensor, empty, order)->getResult(0);
}

Value viewAsLoops(ImplicitLocOpBuilder &b, Value operand, AffineMap map) {
  auto type = dyn_cast<RankedTensorType>(operand.getType());
  if (!type)
    return operand;
  bool picks = false;
  SmallVector<OpFoldResult> offsets(type.getRank(), b.getIndexAttr(0)),
      strides(type.getRank(), b.getIndexAttr(1));
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, b.getLoc(), operand);
  for (auto [d, index] : llvm::enumerate(map.getResults()))
    if (auto constant = dyn_cast<AffineConstantExpr>(index)) {
      picks |= type.getDimSize(d) != 1;
      offsets[d] = b.getIndexAttr(constant.getValue());
      sizes[d] = b.getIndexAttr(1);
    }
  if (picks)
    operand = tensor::ExtractSliceOp::create(b, operand, offsets, sizes, strides);
  auto [loops, places] = getLoops(map);
  SmallVector<int64_t> sorted = loops;
  llvm::sort(sorted);
  return spread(b, reorder(b, squeeze(b, operand, places), loops, sorted), sorted,
                map.getNumDims());
}

Value sliceOrRepeat(kernel::Tensors &t, Value tensor, int64_t axis, Int size, Int repeats) {
  Emitter &e = t.e;
  kernel::MixedSizes sizes = t.getSizes(tensor), offsets(sizes.size(), e.getIndexAttr(0)),
                     strides(sizes.size(), e.getIndexAttr(1));
  sizes[axis] = getAsOpFoldResult(Value(size));
  strides[axis] = getAsOpFoldResult(
      Value(repeats.choose(t.toIndex(e.getIndexAttr(0)), t.toIndex(e.getIndexAttr(1)))));
  return tensor::ExtractSliceOp::create(e, tensor, offsets, sizes, strides);
}

Value viewAsResult(ImplicitLocOpBuilder &b, Value computed, AffineMap map, Type type) {
  auto [loops, places] = getLoops(map);
  SmallVector<int64_t> sorted = loops;
  llvm::sort(sorted);
  Value result = spread(b, reorder(b, squeeze(b, computed, sorted), sorted, loops), places,
                        map.getNumResults());
  return b.createOrFold<tensor::CastOp>(type, result);
}

} // namespace kernelfuse::import
