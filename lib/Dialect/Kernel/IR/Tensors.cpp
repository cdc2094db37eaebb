// A small vocabulary for the passes that write ops on tensors.

#include "kernelfuse/Dialect/Kernel/IR/Tensors.h"

#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"
#include "kernelfuse/Dialect/Kernel/IR/LinalgViews.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kernelfuse::kernel {

Values join(ValueRange first, ValueRange second, ValueRange third) {
  Values all(first);
  llvm::append_range(all, second);
  llvm::append_range(all, third);
  return all;
}

void eraseUnused(Block &body) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body))) {
    if (op.getNumResults() > 0 && op.use_empty()) {
      op.erase();
      continue;
    }
    for (Region &region : op.getRegions())
      llvm::for_each(region, eraseUnused);
  }
}

bool readsElements(OpOperand &use) {
  Operation *op = use.getOwner();
  if (auto map = dyn_cast<MapOp>(op))
    return !map.getBody().getArgument(use.getOperandNumber()).use_empty();
  return !isa<IotaOp, tensor::DimOp>(op) &&
         (use.getOperandNumber() == 0 || !getPlacedDimensions(op));
}

DenseSet<Value> findFollowers(Block &block, ValueRange values) {
  DenseSet<Value> followers(llvm::from_range, values);
  for (Operation &op : block)
    if (llvm::any_of(op.getOpOperands(), [&](OpOperand &use) {
          return followers.contains(use.get()) && readsElements(use);
        }))
      followers.insert_range(op.getResults());
  return followers;
}

double estimateBytes(Value value) {
  constexpr double usualSize = 1024;
  auto bytes = static_cast<double>(getByteSize(getElementTypeOrSelf(value)));
  for (int64_t size : getShape(value.getType()))
    bytes *=
        ShapedType::isDynamic(size) ? usualSize : static_cast<double>(std::max<int64_t>(size, 1));
  return bytes;
}

static RankedTensorType getType(ArrayRef<int64_t> shape, Value elements) {
  return RankedTensorType::get(shape, getElementTypeOrSelf(elements));
}

MixedSizes Tensors::getSizes(Value value) {
  return getRank(value) > 0 ? tensor::getMixedSizes(e, e.getLoc(), value) : MixedSizes();
}

Int Tensors::toIndex(OpFoldResult size) {
  std::optional<int64_t> known = getConstantIntValue(size);
  return known ? e.constant(e.getIndexType(), *known) : e(llvm::cast<Value>(size));
}

Values Tensors::map(Value like, ValueRange operands, BodyBuilder compute) {
  Region region;
  buildBody(e, e.getLoc(), region, getElementTypes(operands), compute);
  Block &body = region.front();
  eraseUnused(body);
  if (body.back().getNumOperands() == 0)
    return {};
  Values inputs;
  for (auto [operand, argument] : llvm::zip(operands, body.getArguments()))
    if (!argument.use_empty())
      inputs.push_back(operand);
  body.eraseArguments([](BlockArgument argument) { return argument.use_empty(); });
  ArrayRef<int64_t> shape = getShape(like.getType());
  if (ArrayRef(*getBroadcastShape(ValueRange(inputs))) != shape) {
    inputs.push_back(like);
    body.addArgument(getElementTypeOrSelf(like), e.getLoc());
  }
  auto types = llvm::map_to_vector(body.back().getOperands(),
                                   [&](Value yielded) -> Type { return getType(shape, yielded); });
  auto made = MapOp::create(e, types, inputs);
  made.getBody().takeBody(region);
  return made.getOutputs();
}

Value Tensors::mapOne(Value like, ValueRange operands, function_ref<Value(ValueRange)> compute) {
  return map(like, operands, [&](ValueRange x) { return Values{compute(x)}; }).front();
}

Value Tensors::broadcast(Value value, Value like) {
  if (value.getType() == getType(getShape(like.getType()), value))
    return value;
  return mapOne(like, value, [](ValueRange x) { return x[0]; });
}

Value Tensors::convert(Value value, Type element) {
  auto toElement = [&](ValueRange x) { return convertAccumulator(e, e.getLoc(), x[0], element); };
  if (getElementTypeOrSelf(value) == element)
    return value;
  return isa<TensorType>(value.getType()) ? mapOne(value, value, toElement) : toElement(value);
}

Value Tensors::conform(Value tensor, Value like) {
  ArrayRef<int64_t> shape = getShape(like.getType());
  tensor = cast(tensor, shape);
  if (ShapedType::isStaticShape(shape))
    return tensor;
  return createMap(e, e.getLoc(), {tensor, like}, [](ValueRange x) { return Values{x[0]}; })
      .getResult(0);
}

Value Tensors::splat(Value scalar, ArrayRef<OpFoldResult> sizes) {
  return tensor::SplatOp::create(e, scalar, sizes);
}

Value Tensors::getCommon(ValueRange operands) {
  SmallVector<int64_t> shape = *getBroadcastShape(operands);
  for (Value operand : operands)
    if (operand.getType() == getType(shape, operand))
      return operand;
  return createMap(e, e.getLoc(), operands, [&](ValueRange) { return Values{e.boolean(false)}; })
      .getResult(0);
}

Value Tensors::iota(OpFoldResult size, int64_t axis, int64_t rank) {
  MixedSizes sizes(rank, e.getIndexAttr(1));
  sizes[axis] = size;
  Value line = tensor::EmptyOp::create(e, sizes, e.getI64Type());
  return IotaOp::create(e, line.getType(), line, axis);
}

Value Tensors::cast(Value tensor, ArrayRef<int64_t> shape) {
  return getShape(tensor.getType()) == shape
             ? tensor
             : Value(tensor::CastOp::create(e, getType(shape, tensor), tensor));
}

/// Each unit goes with the next dimension that is none, or else with the last.
static SmallVector<ReassociationIndices> groupUnits(int64_t rank, ArrayRef<int64_t> units) {
  SmallVector<ReassociationIndices> groups(rank - units.size());
  for (int64_t d = 0, next = 0; d < rank && !groups.empty(); ++d) {
    groups[std::min<size_t>(next, groups.size() - 1)].push_back(d);
    next += !llvm::is_contained(units, d);
  }
  return groups;
}

Value Tensors::addUnits(Value tensor, ArrayRef<int64_t> dimensions) {
  if (dimensions.empty())
    return tensor;
  MixedSizes sizes = getSizes(tensor);
  SmallVector<int64_t> shape(getShape(tensor.getType()));
  for (int64_t d : dimensions) {
    sizes.insert(sizes.begin() + d, e.getIndexAttr(1));
    shape.insert(shape.begin() + d, 1);
  }
  return tensor::ExpandShapeOp::create(e, getType(shape, tensor), tensor,
                                       groupUnits(std::ssize(shape), dimensions), sizes);
}

Value Tensors::dropUnits(Value tensor, ArrayRef<int64_t> dimensions) {
  if (dimensions.empty())
    return tensor;
  return tensor::CollapseShapeOp::create(e, tensor, groupUnits(getRank(tensor), dimensions));
}

Value Tensors::toRank(Value value, int64_t rank) {
  if (!isa<TensorType>(value.getType()))
    return splat(value, MixedSizes(rank, e.getIndexAttr(1)));
  return addUnits(value, llvm::to_vector(llvm::seq(rank - getRank(value))));
}

Value Tensors::slice(Value tensor, int64_t axis, OpFoldResult offset, OpFoldResult size,
                     int64_t stride) {
  MixedSizes sizes = getSizes(tensor), offsets(sizes.size(), e.getIndexAttr(0)),
             strides(sizes.size(), e.getIndexAttr(1));
  offsets[axis] = offset;
  sizes[axis] = size;
  strides[axis] = e.getIndexAttr(stride);
  // Upstream's verifier refuses a static offset into an empty dimension.
  for (auto [own, stated] : llvm::zip(offsets, getShape(tensor.getType())))
    if (stated == 0)
      own = Value(toIndex(own));
  return tensor::ExtractSliceOp::create(e, tensor, offsets, sizes, strides);
}

Value Tensors::pad(Value tensor, int64_t axis, OpFoldResult low, OpFoldResult high, Value fill) {
  MixedSizes lows(getRank(tensor), e.getIndexAttr(0)), highs = lows;
  lows[axis] = low;
  highs[axis] = high;
  return tensor::PadOp::create(e, Type(), tensor, lows, highs, fill);
}

/// It pads first, so that no size is negative for an empty axis.
Value Tensors::shift(Value tensor, int64_t axis, bool reverse, Value fill) {
  Value padded = pad(tensor, axis, e.getIndexAttr(!reverse), e.getIndexAttr(reverse), fill);
  OpFoldResult length = getSizes(tensor)[axis];
  return slice(padded, axis, isZeroInteger(length) ? e.getIndexAttr(0) : e.getIndexAttr(reverse),
               length);
}

Value Tensors::transpose(Value tensor, ArrayRef<int64_t> order) {
  if (llvm::is_sorted(order))
    return tensor;
  Value like = tensor::EmptyOp::create(e, applyPermutation(getSizes(tensor), order),
                                       getElementTypeOrSelf(tensor));
  return linalg::TransposeOp::create(e, tensor, like, order)->getResult(0);
}

Value Tensors::merge(Value tensor, ArrayRef<int64_t> dimensions) {
  if (dimensions.size() == 1)
    return tensor;
  SmallVector<int64_t> order;
  SmallVector<ReassociationIndices> groups;
  for (int64_t d : llvm::seq(getRank(tensor))) {
    if (llvm::is_contained(dimensions.drop_back(), d))
      continue;
    ReassociationIndices &group = groups.emplace_back();
    for (int64_t own : d == dimensions.back() ? dimensions : ArrayRef(d)) {
      group.push_back(std::ssize(order));
      order.push_back(own);
    }
  }
  return tensor::CollapseShapeOp::create(e, transpose(tensor, order), groups);
}

Value Tensors::reduce(Combiner combiner, Value tensor, ArrayRef<int64_t> axes) {
  if (axes.empty())
    return tensor;
  SmallVector<int64_t> shape(getShape(tensor.getType()));
  for (int64_t axis : axes)
    shape[axis] = 1;
  return ReduceOp::create(e, getType(shape, tensor), CombinerAttr::get(e.getContext(), combiner),
                          tensor, axes, ValueRange())
      .getResult(0);
}

Value Tensors::sumTo(Value tensor, Value like) {
  ArrayRef<int64_t> shape = getShape(like.getType());
  int64_t missing = getRank(tensor) - getRank(like);
  SmallVector<int64_t> axes;
  for (auto [d, size] : llvm::enumerate(getShape(tensor.getType())))
    if (size != 1 && (std::cmp_less(d, missing) || shape[d - missing] == 1))
      axes.push_back(static_cast<int64_t>(d));
  return cast(dropUnits(reduce(Combiner::Add, tensor, axes), llvm::to_vector(llvm::seq(missing))),
              shape);
}

Value Tensors::scan(Combiner combiner, Value tensor, const Scanning &how, ValueRange init) {
  return ScanOp::create(e, tensor.getType(), CombinerAttr::get(e.getContext(), combiner), tensor,
                        how.axis, how.exclusive, how.reverse, init, how.heads)
      .getResult(0);
}

Values Tensors::scan(Value like, ValueRange inputs, ValueRange init, const Scanning &how,
                     BodyBuilder combine) {
  ArrayRef<int64_t> shape = getShape(like.getType());
  Values operands(inputs);
  if (ArrayRef(*getBroadcastShape(inputs)) != shape)
    operands.front() = broadcast(operands.front(), like);
  auto types =
      llvm::map_to_vector(inputs, [&](Value input) -> Type { return getType(shape, input); });
  auto made = ScanOp::create(e, types, CombinerAttr(), operands, how.axis, how.exclusive,
                             how.reverse, init, how.heads, /*associative=*/true);
  buildBody(e, e.getLoc(), made.getBody(), getElementTypes(join(inputs, inputs)), combine);
  eraseUnused(made.getBody().front());
  return made.getOutputs();
}

Value Tensors::gather(Value source, Value indices, int64_t axis, Value fill) {
  SmallVector<int64_t> others(getShape(source.getType()));
  others[axis] = 1;
  SmallVector<Type> types{getType(others, source), indices.getType()};
  return GatherOp::create(e, getType(*getBroadcastShape(types), source), source, indices, axis,
                          fill);
}

Value Tensors::scatter(std::optional<Combiner> combiner, Value values, Value base, Value indices,
                       int64_t axis, bool unique) {
  return ScatterOp::create(e, base.getType(),
                           combiner ? CombinerAttr::get(e.getContext(), *combiner) : nullptr,
                           values, base, indices, axis, unique);
}

} // namespace kernelfuse::kernel
