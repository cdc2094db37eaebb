// StableHLO's views, all of static shapes.

#include "Importer.h"

#include "../Loops.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using kernelfuse::kernel::getRank;

namespace kernelfuse::import::hlo {

static Dims listUnits(ArrayRef<int64_t> shape) {
  return llvm::filter_to_vector(llvm::seq(std::ssize(shape)),
                                [&](int64_t d) { return shape[d] == 1; });
}

/// Only the dimensions that change are merged and split again, so that the others need no division.
Value Importer::reshape(Value tensor, ArrayRef<int64_t> shape) {
  if (getShape(tensor) == shape)
    return tensor;
  Type element = getElementTypeOrSelf(tensor);
  if (llvm::is_contained(shape, 0))
    return tensor::EmptyOp::create(e, shape, element);
  tensor = t.dropUnits(tensor, listUnits(getShape(tensor)));
  Dims to = llvm::filter_to_vector(shape, [](int64_t size) { return size != 1; });
  ArrayRef<int64_t> from = getShape(tensor);
  SmallVector<ReassociationIndices> merged, split;
  for (int64_t i = 0, j = 0, left = 1, right = 1; i < std::ssize(from) || j < std::ssize(to);) {
    if (left == right) {
      merged.emplace_back();
      split.emplace_back();
    }
    if (left <= right) {
      merged.back().push_back(i);
      left *= from[i++];
    } else {
      split.back().push_back(j);
      right *= to[j++];
    }
  }
  if (merged.size() < from.size())
    tensor = tensor::CollapseShapeOp::create(e, tensor, merged);
  if (split.size() < to.size())
    tensor = tensor::ExpandShapeOp::create(e, RankedTensorType::get(to, element), tensor, split);
  return t.addUnits(tensor, listUnits(shape));
}

Value Importer::broadcast(Value tensor, ArrayRef<int64_t> shape) {
  if (getShape(tensor) == shape)
    return tensor;
  return t.broadcast(tensor, tensor::EmptyOp::create(e, shape, getElementTypeOrSelf(tensor)));
}

Value Importer::align(Value tensor, ArrayRef<int64_t> places, int64_t rank) {
  return viewAsLoops(e, tensor,
                     AffineMap::getMultiDimMapWithTargets(
                         rank, llvm::to_vector_of<unsigned>(places), e.getContext()));
}

Importer::Made Importer::iota(Op op) {
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  int64_t axis = getInteger(op, "iota_dimension");
  if (!areDimensions(axis, std::ssize(shape)))
    return std::nullopt;
  Value line = t.iota(e.getIndexAttr(shape[axis]), axis, std::ssize(shape));
  Type element = toSignless(getElementTypeOrSelf(op->getResult(0)));
  return Values{broadcast(t.mapOne(line, line,
                                   [&](ValueRange x) {
                                     return convertScalarToDtype(e, e.getLoc(), x[0], element,
                                                                 /*isUnsignedCast=*/false);
                                   }),
                          shape)};
}

Importer::Made Importer::broadcastInDim(Op op) {
  Value source = op->getOperand(0);
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  Dims places = getIntegers(op, "broadcast_dimensions");
  if (std::ssize(places) != getRank(source) || !areDimensions(places, std::ssize(shape)))
    return std::nullopt;
  for (auto [size, place] : llvm::zip_equal(getShape(source), places))
    if (size != 1 && size != shape[place])
      return std::nullopt;
  // It stays a constant, which a padding or a first state may need.
  if (DenseElementsAttr value; matchPattern(source, m_Constant(&value)) && value.isSplat())
    return Values{arith::ConstantOp::create(e, value.resizeSplat(value.getType().clone(shape)))};
  return Values{broadcast(align(source, places, std::ssize(shape)), shape)};
}

Importer::Made Importer::reshape(Op op) {
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  if (ShapedType::getNumElements(shape) != ShapedType::getNumElements(getShape(op->getOperand(0))))
    return std::nullopt;
  return Values{reshape(op->getOperand(0), shape)};
}

Importer::Made Importer::transpose(Op op) {
  Dims order = getIntegers(op, "permutation");
  int64_t rank = getRank(op->getOperand(0));
  if (std::ssize(order) != rank || !areDimensions(order, rank))
    return std::nullopt;
  return Values{t.transpose(op->getOperand(0), order)};
}

Importer::Made Importer::slice(Op op) {
  Value source = op->getOperand(0);
  Dims starts = getIntegers(op, "start_indices"), limits = getIntegers(op, "limit_indices"),
       strides = getIntegers(op, "strides"), sizes;
  if (!llvm::all_equal({starts.size(), limits.size(), strides.size(), getShape(source).size()}))
    return std::nullopt;
  for (auto [start, limit, stride, size] :
       llvm::zip_equal(starts, limits, strides, getShape(source))) {
    if (start < 0 || limit < start || limit > size || stride < 1)
      return std::nullopt;
    sizes.push_back(llvm::divideCeilSigned(limit - start, stride));
  }
  if (llvm::is_contained(sizes, 0))
    return Values{tensor::EmptyOp::create(e, sizes, getElementTypeOrSelf(source))};
  auto mixed = [&](ArrayRef<int64_t> values) {
    return getAsIndexOpFoldResult(e.getContext(), values);
  };
  return Values{
      tensor::ExtractSliceOp::create(e, source, mixed(starts), mixed(sizes), mixed(strides))};
}

Importer::Made Importer::reverse(Op op) {
  Value made = op->getOperand(0);
  Dims axes = getIntegers(op, "dimensions");
  if (!areDimensions(axes, getRank(made)))
    return std::nullopt;
  for (int64_t axis : axes)
    if (int64_t size = getShape(made)[axis]; size > 1)
      made = t.slice(made, axis, e.getIndexAttr(size - 1), e.getIndexAttr(size), -1);
  return Values{made};
}

Importer::Made Importer::concatenate(Op op) {
  int64_t axis = getInteger(op, "dimension");
  auto getRest = [&](Value part) -> Type {
    auto type = cast<RankedTensorType>(part.getType());
    return areDimensions(axis, type.getRank()) ? Type(RankedTensorType::Builder(type).dropDim(axis))
                                               : nullptr;
  };
  if (!getRest(op->getOperand(0)) ||
      !llvm::all_equal(llvm::map_to_vector(op->getOperands(), getRest)))
    return std::nullopt;
  return Values{tensor::ConcatOp::create(e, axis, op->getOperands())};
}

Importer::Made Importer::pad(Op op) {
  Value made = op->getOperand(0), value = op->getOperand(1);
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  Dims lows = getIntegers(op, "edge_padding_low"), highs = getIntegers(op, "edge_padding_high"),
       gaps = getIntegers(op, "interior_padding");
  Type element = getElementTypeOrSelf(made);
  if (!llvm::all_equal(
          {lows.size(), highs.size(), gaps.size(), shape.size(), getShape(made).size()}) ||
      value.getType() != RankedTensorType::get({}, element))
    return std::nullopt;
  // Each dimension takes its elements by position, and a mask says where there is one.
  Values masks;
  DenseElementsAttr known;
  Value fill = matchPattern(value, m_Constant(&known))
                   ? Value(e.constant(known.getSplatValue<TypedAttr>()))
                   : e.zeros(element).front();
  for (auto [number, low, high, gap] : llvm::enumerate(lows, highs, gaps)) {
    auto d = static_cast<int64_t>(number);
    int64_t size = getShape(made)[d];
    __int128 spread = size + __int128{gap} * std::max<int64_t>(size - 1, 0);
    if (gap < 0 || gap > INT32_MAX || std::abs(low / 2) > INT32_MAX ||
        spread + low + high != shape[d])
      return std::nullopt;
    if (low == 0 && high == 0 && spread == size)
      continue;
    if (known && spread == size && low >= 0 && high >= 0) {
      made = t.pad(made, d, e.getIndexAttr(low), e.getIndexAttr(high), fill);
      continue;
    }
    Value line = t.iota(e.getIndexAttr(shape[d]), d, std::ssize(shape));
    Values taken = t.map(line, line, [&, low = low, pitch = gap + 1](ValueRange x) {
      Int position = e(x[0]) - low, index = position / pitch;
      Int exists = (position >= 0) & (position % pitch).equals(0) & (index < size);
      return Values{exists.choose(index, e.i64(-1)), exists};
    });
    made = t.gather(made, taken[0], d, fill);
    masks.push_back(taken[1]);
  }
  if (known)
    return Values{made};
  return t.map(made, kernel::join({made, value}, masks), [&](ValueRange x) {
    Value chosen = x[0];
    for (Value exists : x.drop_front(2))
      chosen = e.select(e(exists), chosen, x[1]);
    return Values{chosen};
  });
}

} // namespace kernelfuse::import::hlo
