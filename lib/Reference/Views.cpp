// The reference's views. Each is a copy.

#include "Frame.h"
#include "kernelfuse/Dialect/Kernel/IR/LinalgViews.h"
#include "kernelfuse/Support/Limits.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace kernelfuse::reference {

/// Fills the op's result, in row-major order, with the elements of `source` in the same order.
static Status copyInOrder(Frame &frame, Operation *op, const Tensor &source, const Shape &shape) {
  KERNELFUSE_LET(result, frame.create(op->getResult(0), shape));
  Tensor same{result.type, result.data, source.shape, getPackedStrides(source.shape)};
  copy(source, same);
  return {};
}

static Shape getIndices(const Frame &frame, ArrayRef<OpFoldResult> indices) {
  Shape values;
  for (OpFoldResult index : indices)
    values.push_back(frame.getIndex(index));
  return values;
}

/// The part of `whole` that has this shape and starts at these offsets.
static Tensor getWindow(Tensor whole, const Shape &offsets, const Shape &shape) {
  whole.shape = shape;
  for (size_t d = 0; d < shape.size() && !whole.isEmpty(); ++d)
    whole.data =
        static_cast<char *>(whole.data) + offsets[d] * whole.strides[d] * getByteSize(whole.type);
  return whole;
}

static Status runSlice(Frame &frame, tensor::ExtractSliceOp slice) {
  Tensor source = frame.get(slice.getSource());
  Shape offsets = getIndices(frame, slice.getMixedOffsets()),
        sizes = getIndices(frame, slice.getMixedSizes()),
        steps = getIndices(frame, slice.getMixedStrides()), kept;
  llvm::SmallBitVector dropped = slice.getDroppedDims();
  for (size_t d = 0; d < sizes.size(); ++d) {
    __int128 last = offsets[d] + (__int128{sizes[d]} - 1) * steps[d];
    bool inside = sizes[d] > 0 && offsets[d] >= 0 && last >= 0 && offsets[d] < source.shape[d] &&
                  last < source.shape[d];
    if (sizes[d] != 0 && !inside)
      return refuse(slice, "a slice with offset ", offsets[d], ", size ", sizes[d], " and stride ",
                    steps[d], " does not fit dimension ", d, ", of size ", source.shape[d],
                    "; keep it inside");
    if (!dropped[d])
      kept.push_back(sizes[d]);
  }
  Tensor window = getWindow(source, offsets, sizes);
  for (size_t d = 0; d < sizes.size(); ++d)
    window.strides[d] *= sizes[d] > 1 ? steps[d] : 0;
  return copyInOrder(frame, slice, window, kept);
}

static int64_t multiply(const Shape &shape, ArrayRef<int64_t> dimensions) {
  int64_t product = 1;
  for (int64_t d : dimensions)
    product *= shape[d];
  return product;
}

static Status runExpand(Frame &frame, tensor::ExpandShapeOp expand) {
  Tensor source = frame.get(expand.getSrc());
  Shape shape = getIndices(frame, expand.getMixedOutputShape());
  if (Result<int64_t> count = countElements(shape); !count.ok())
    return refuse(expand, getErrorText(count.getStatus()));
  for (auto [size, group] : llvm::zip(source.shape, expand.getReassociationIndices()))
    if (size != multiply(shape, group))
      return refuse(expand, "a dimension of size ", size,
                    " cannot expand to sizes whose product is ", multiply(shape, group));
  return copyInOrder(frame, expand, source, shape);
}

static Status runPad(Frame &frame, tensor::PadOp pad) {
  Tensor source = frame.get(pad.getSource());
  Shape low = getIndices(frame, pad.getMixedLowPad()),
        high = getIndices(frame, pad.getMixedHighPad()), shape = source.shape;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (std::min(low[d], high[d]) < 0 || std::max(low[d], high[d]) >= maxElements)
      return refuse(pad, "the padding is ", low[d], " and ", high[d],
                    "; each must be 0 or more, and below 2^48");
    shape[d] += low[d] + high[d];
  }
  KERNELFUSE_LET(result, frame.create(pad->getResult(0), shape));
  const Body &body = frame.bodies.get(pad);
  std::vector<uint64_t> slots = frame.getSlots(body, shape.size());
  forEachIndex(shape, [&](Index index) {
    std::ranges::copy(index, slots.begin());
    uint64_t padding = 0;
    body.compute(slots.data(), &padding);
    write(result, index, padding);
  });
  copy(source, getWindow(result, low, source.shape));
  return {};
}

static Status runConcat(Frame &frame, tensor::ConcatOp concat) {
  size_t axis = concat.getDim();
  Shape shape = frame.get(concat.getInputs().front()).shape, offsets(shape.size());
  for (Value input : concat.getInputs().drop_front())
    for (auto [d, size] : llvm::enumerate(frame.get(input).shape)) {
      if (d == axis)
        shape[d] += size;
      else if (size != shape[d])
        return refuse(concat, "the joined tensors have sizes ", shape[d], " and ", size,
                      " in dimension ", d, "; they must be equal");
    }
  KERNELFUSE_LET(result, frame.create(concat->getResult(0), shape));
  for (Value input : concat.getInputs()) {
    Tensor part = frame.get(input);
    copy(part, getWindow(result, offsets, part.shape));
    offsets[axis] += part.shape[axis];
  }
  return {};
}

static Status runPlaced(Frame &frame, Operation *op, ArrayRef<int64_t> placed) {
  Tensor source = frame.get(op->getOperand(0));
  Shape shape = frame.get(op->getOperand(1)).shape, strides(shape.size(), 0);
  for (auto [from, to] : llvm::enumerate(placed)) {
    if (source.shape[from] != shape[to])
      return refuse(op, "a size of ", source.shape[from], " meets ", shape[to], " in dimension ",
                    to, " of outs; they must be equal");
    strides[to] = source.strides[from];
  }
  return copyInOrder(frame, op, {source.type, source.data, shape, strides}, shape);
}

Status runView(Frame &frame, Operation *op) {
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    return runSlice(frame, slice);
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
    return runExpand(frame, expand);
  if (auto pad = dyn_cast<tensor::PadOp>(op))
    return runPad(frame, pad);
  if (auto concat = dyn_cast<tensor::ConcatOp>(op))
    return runConcat(frame, concat);
  if (std::optional<SmallVector<int64_t>> placed = kernel::getPlacedDimensions(op))
    return runPlaced(frame, op, *placed);
  if (auto empty = dyn_cast<tensor::EmptyOp>(op)) {
    KERNELFUSE_LET(result,
                   frame.create(op->getResult(0), getIndices(frame, empty.getMixedSizes())));
    forEachIndex(result.shape, [&](Index index) { write(result, index, 0); });
    return {};
  }
  Tensor source = frame.get(op->getOperand(0));
  Shape shape;
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op)) {
    for (const ReassociationIndices &group : collapse.getReassociationIndices())
      shape.push_back(multiply(source.shape, group));
    return copyInOrder(frame, op, source, shape);
  }
  if (auto splat = dyn_cast<tensor::SplatOp>(op)) {
    ValueRange dynamic = splat.getDynamicSizes();
    size_t next = 0;
    for (int64_t size : splat.getType().getShape())
      shape.push_back(ShapedType::isDynamic(size) ? frame.getIndex(dynamic[next++]) : size);
    return copyInOrder(frame, op, frame.broadcast(splat.getInput(), shape), shape);
  }
  if (!isa<tensor::CastOp>(op))
    return refuse(op, "the reference has no loop for '", op->getName().getStringRef().str(),
                  "'; add one to runOp");
  return frame.define(op->getResult(0), frame.values.at(op->getOperand(0)));
}

} // namespace kernelfuse::reference
