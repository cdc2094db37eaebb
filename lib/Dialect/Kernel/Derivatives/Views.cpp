// The derivatives of upstream's views. A view is linear, so a tangent goes through the same one,
// and a cotangent through its transpose.

#include "../Ops/Views.h"
#include "Differentiation.h"
#include "kernelfuse/IR/CloneBody.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::tensor;

namespace kernelfuse::kernel {

static RankedTensorType getLinearTensorType(Value tensor) {
  return cast<RankedTensorType>(tensor.getType()).clone(getLinearType(tensor));
}

// Each gives the cotangent of the first operand from that of the result.

static Value transposeView(Tensors &t, CastOp op, Value seed) {
  return t.cast(seed, getShape(op.getSource().getType()));
}

static Value transposeView(Tensors &t, SplatOp op, Value seed) {
  return t.sumTo(seed, op.getInput());
}

static Value transposeView(Tensors &t, ExpandShapeOp op, Value seed) {
  return t.conform(CollapseShapeOp::create(t.e, seed, op.getReassociationIndices()), op.getSrc());
}

static Value transposeView(Tensors &t, CollapseShapeOp op, Value seed) {
  return ExpandShapeOp::create(t.e, getLinearTensorType(op.getSrc()), seed,
                               op.getReassociationIndices(), t.getSizes(op.getSrc()));
}

static Value transposeView(Tensors &t, linalg::TransposeOp op, Value seed) {
  return t.cast(t.transpose(seed, invertPermutationVector(op.getPermutation())),
                getShape(op.getInput().getType()));
}

static Value transposeView(Tensors &t, linalg::BroadcastOp op, Value seed) {
  SmallVector<int64_t> added(op.getDimensions());
  llvm::sort(added);
  return t.cast(t.dropUnits(t.reduce(Combiner::Add, seed, added), added),
                getShape(op.getInput().getType()));
}

static Value transposeView(Tensors &t, PadOp op, Value seed) {
  MixedSizes sizes = t.getSizes(op.getSource());
  return ExtractSliceOp::create(t.e, seed, op.getMixedLowPad(), sizes,
                                MixedSizes(sizes.size(), t.e.getIndexAttr(1)));
}

/// Puts the elements of one dimension back among zeros.
static Value unslice(Tensors &t, Value part, int64_t axis, OpFoldResult whole, Int offset,
                     Int stride) {
  Emitter &e = t.e;
  OpFoldResult length = t.getSizes(part)[axis];
  Int size = t.toIndex(whole), count = t.toIndex(length);
  if (stride.getConstant() == -1) {
    part = t.slice(part, axis, getAsOpFoldResult(Value(count - 1)), length, -1);
    return unslice(t, part, axis, whole, offset - (count - 1), stride * -1);
  }
  if (stride.getConstant() == 1) {
    // An empty slice may have any offset.
    Int low = offset.getConstant() == 0 ? offset : offset.min(size - count).max(0);
    return t.pad(part, axis, getAsOpFoldResult(Value(low)),
                 getAsOpFoldResult(Value(size - count - low)),
                 e.zeros(getLinearType(part)).front());
  }
  Int first = e.toBits(offset), step = e.toBits(stride);
  Value indices = t.iota(whole, axis, getRank(part));
  Value places = t.mapOne(indices, indices, [&](ValueRange x) {
    Int place = (e(x[0]) - first).floorDiv(step);
    return e.select((place * step + first).equals(e(x[0])), place, e.i64(-1));
  });
  Value spread = t.gather(part, places, axis);
  Int repeats = step.equals(0);
  if (repeats.getConstant() == 0)
    return spread;
  return t.mapOne(
      spread, {spread, t.reduce(Combiner::Add, part, axis), indices}, [&](ValueRange x) -> Value {
        return e.select(
            repeats, e.select(e(x[2]).equals(first), x[1], e.zeros(x[1].getType()).front()), x[0]);
      });
}

static Value transposeView(Tensors &t, ExtractSliceOp op, Value seed) {
  seed = t.addUnits(seed, llvm::to_vector_of<int64_t>(op.getDroppedDims().set_bits()));
  for (auto [d, whole, offset, size, stride] :
       llvm::enumerate(t.getSizes(op.getSource()), op.getMixedOffsets(), op.getMixedSizes(),
                       op.getMixedStrides()))
    if (!isZeroInteger(offset) || !isOneInteger(stride) || !isEqualConstantIntOrValue(size, whole))
      seed = unslice(t, seed, static_cast<int64_t>(d), whole, t.toIndex(offset), t.toIndex(stride));
  return t.conform(seed, op.getSource());
}

/// The same op, on the tangents of its float operands.
static Value applyView(Differentiation &d, Operation *op) {
  Values operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return isa<FloatType>(getElementTypeOrSelf(operand)) ? d.getOrZeros(operand) : operand;
  });
  Operation *copy = d.e.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(getLinearTensorType(op->getResult(0)));
  // That of a linalg view only passes its element on.
  for (Region &body : copy->getRegions())
    for (BlockArgument element : body.getArguments())
      element.setType(getLinearType(op->getResult(0)));
  return copy->getResult(0);
}

/// Pads with a constant, and chooses between that and a map of the padding's body.
static Value takePaddingApart(Tensors &t, PadOp op) {
  Emitter &e = t.e;
  auto pad = [&](Value inner) -> Value {
    return PadOp::create(e, op.getType().clone(getElementTypeOrSelf(inner)), inner,
                         op.getMixedLowPad(), op.getMixedHighPad(),
                         e.zeros(getElementTypeOrSelf(inner)).front());
  };
  Value padded = pad(op.getSource());
  Values operands{pad(t.splat(e.boolean(true), t.getSizes(op.getSource()))), padded};
  for (auto [d, size] : llvm::enumerate(t.getSizes(padded)))
    operands.push_back(t.iota(size, static_cast<int64_t>(d), getRank(padded)));
  return t.mapOne(padded, operands, [&](ValueRange x) {
    Values indices = llvm::map_to_vector(
        x.drop_front(2), [&](Value index) { return e.fromBits(e(index), e.getIndexType()); });
    return e.select(e(x[0]), x[1], cloneBody(e, *op.getBody(), indices).front());
  });
}

namespace {
template <typename Op>
struct View : DifferentiableOpInterface::ExternalModel<View<Op>, Op> {
  void pullBack(Operation *op, Differentiation &d) const {
    if (!d.isActive(op->getOperand(0)))
      return;
    Linear seed = d.get(op->getResult(0));
    d.add(op->getOperand(0),
          {transposeView(d.t, cast<Op>(op), seed.value), seed.isMasked || isa<ExtractSliceOp>(op)});
  }
  void pushForward(Operation *op, Differentiation &d) const {
    if (Linear tangent = d.get(op->getOperand(0)))
      d.add(op->getResult(0), tangent.with(applyView(d, op)));
  }
};

struct Pad : DifferentiableOpInterface::ExternalModel<Pad, PadOp> {
  static bool takeApart(Operation *op, Differentiation &d) {
    if (d.getCaptured(op).empty())
      return false;
    d.differentiateAs(op, [&] { return Values{takePaddingApart(d.t, cast<PadOp>(op))}; });
    return true;
  }
  void pullBack(Operation *op, Differentiation &d) const {
    if (!takeApart(op, d))
      View<PadOp>().pullBack(op, d);
  }
  void pushForward(Operation *op, Differentiation &d) const {
    auto pad = cast<PadOp>(op);
    if (!takeApart(op, d))
      d.add(pad, {PadOp::create(d.e, getLinearTensorType(pad), d.getOrZeros(pad.getSource()),
                                pad.getMixedLowPad(), pad.getMixedHighPad(),
                                d.e.zeros(getLinearType(pad)).front()),
                  /*isMasked=*/true});
  }
};

struct Concat : DifferentiableOpInterface::ExternalModel<Concat, ConcatOp> {
  void pullBack(Operation *op, Differentiation &d) const {
    auto axis = static_cast<int64_t>(cast<ConcatOp>(op).getDim());
    Linear seed = d.get(op->getResult(0));
    Int offset = d.t.toIndex(d.e.getIndexAttr(0));
    for (Value input : op->getOperands()) {
      OpFoldResult size = d.t.getSizes(input)[axis];
      if (d.isActive(input))
        d.add(input, seed.with(d.t.cast(
                         d.t.slice(seed.value, axis, getAsOpFoldResult(Value(offset)), size),
                         getShape(input.getType()))));
      offset = offset + d.t.toIndex(size);
    }
  }
  void pushForward(Operation *op, Differentiation &d) const {
    auto isMasked = [](Linear tangent) { return !tangent || tangent.isMasked; };
    d.add(op->getResult(0), {applyView(d, op), llvm::any_of(d.get(op->getOperands()), isMasked)});
  }
};

template <typename... Ops>
void attachViews(MLIRContext &context) {
  (Ops::template attachInterface<View<Ops>>(context), ...);
}
} // namespace

void registerViewDerivatives(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, TensorDialect *) {
    attachViews<CastOp, CollapseShapeOp, ExpandShapeOp, ExtractSliceOp, SplatOp>(*context);
    PadOp::attachInterface<Pad>(*context);
    ConcatOp::attachInterface<Concat>(*context);
  });
  registry.addExtension(+[](MLIRContext *context, linalg::LinalgDialect *) {
    attachViews<linalg::BroadcastOp, linalg::TransposeOp>(*context);
  });
}

} // namespace kernelfuse::kernel
