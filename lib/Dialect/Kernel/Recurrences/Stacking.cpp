// Turns an op of a step into the op that does the same for all steps, which lie along a new axis 0.

#include "Steps.h"
#include "kernelfuse/Dialect/Kernel/IR/LinalgViews.h"
#include "kernelfuse/IR/CloneBody.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kernelfuse::kernel {

namespace {
class Stacker {
public:
  Stacker(Tensors &t, OpFoldResult length, IRMapping &stacks)
      : t(t), e(t.e), length(length), stacks(stacks) {}
  Values stack(Operation *op);

private:
  RankedTensorType getType(Value slice) const {
    return getStackType(slice, getConstantIntValue(length).value_or(ShapedType::kDynamic));
  }
  static MixedSizes prepend(OpFoldResult first, MixedSizes rest) {
    rest.insert(rest.begin(), first);
    return rest;
  }
  /// Its stack, with the rank of the stack of `like`. What is the same in all steps stays as it is.
  Value align(Value value, Value like);
  /// The same, but it is repeated for each step.
  Value repeat(Value value, Value like);
  Values stackBroadcasting(Operation *op);
  Value stackPlaced(Operation *op, ArrayRef<int64_t> placed);

  Tensors &t;
  Emitter &e;
  OpFoldResult length;
  IRMapping &stacks;
};
} // namespace

Value Stacker::align(Value value, Value like) {
  if (!stacks.contains(value))
    return value;
  return t.addUnits(stacks.lookup(value),
                    llvm::to_vector(llvm::seq<int64_t>(1, 1 + getRank(like) - getRank(value))));
}

Value Stacker::repeat(Value value, Value like) {
  if (stacks.contains(value))
    return align(value, like);
  Value steps = t.iota(length, 0, getRank(like) + 1);
  return t.broadcast(value, t.getCommon({steps, value}));
}

static SmallVector<ReassociationIndices> prependGroup(ArrayRef<ReassociationIndices> groups,
                                                      int64_t wideRank) {
  SmallVector<ReassociationIndices> all{{0}};
  for (ReassociationIndices group : groups) {
    for (int64_t &d : group)
      ++d;
    all.push_back(group);
  }
  // A tensor of rank 0 has no groups.
  if (groups.empty())
    all.front() = llvm::to_vector<2>(llvm::seq(wideRank + 1));
  return all;
}

Values Stacker::stackBroadcasting(Operation *op) {
  Value like = op->getResult(0);
  Operation *copy = op->clone();
  // The operand that alone gives the result its shape.
  OpOperand *shaping = isa<ScatterOp>(op)          ? &cast<ScatterOp>(copy).getBaseMutable()
                       : isa<ScanOp, ReduceOp>(op) ? &copy->getOpOperand(0)
                                                   : nullptr;
  for (OpOperand &use : copy->getOpOperands())
    use.set(&use == shaping ? repeat(use.get(), like) : align(use.get(), like));
  for (Value result : copy->getResults())
    result.setType(getType(result));
  llvm::TypeSwitch<Operation *>(copy)
      .Case<ScanOp, ScatterOp>([](auto own) { own.setAxis(own.getAxis() + 1); })
      .Case([](ReduceOp own) {
        own.setAxes(llvm::map_to_vector(own.getAxes(), [](int64_t axis) { return axis + 1; }));
      })
      .Case([&](GatherOp own) {
        own.setAxis(own.getAxis() + getRank(own.getSource()) - getRank(op->getOperand(0)));
      });
  return e.insert(copy)->getResults();
}

Value Stacker::stackPlaced(Operation *op, ArrayRef<int64_t> placed) {
  Value result = op->getResult(0);
  SmallVector<int64_t> order = llvm::to_vector(llvm::seq(std::ssize(placed) + 1)), added;
  llvm::sort(order.begin() + 1, order.end(),
             [&](int64_t one, int64_t other) { return placed[one - 1] < placed[other - 1]; });
  for (int64_t d : llvm::seq(getRank(result)))
    if (!llvm::is_contained(placed, d))
      added.push_back(d + 1);
  Value moved = t.addUnits(t.transpose(stacks.lookup(op->getOperand(0)), order), added);
  return added.empty() ? moved : t.broadcast(moved, t.getCommon({moved, op->getOperand(1)}));
}

Values Stacker::stack(Operation *op) {
  if (isa<MapOp, ScanOp, ReduceOp, GatherOp, ScatterOp>(op))
    return stackBroadcasting(op);
  if (std::optional<SmallVector<int64_t>> placed = getPlacedDimensions(op))
    return {stackPlaced(op, *placed)};
  Value result = op->getResult(0), source = stacks.lookupOrNull(op->getOperand(0));
  OpFoldResult zero = e.getIndexAttr(0), one = e.getIndexAttr(1);
  return {
      llvm::TypeSwitch<Operation *, Value>(op)
          .Case([&](tensor::ExpandShapeOp view) {
            return tensor::ExpandShapeOp::create(
                e, getType(result), source,
                prependGroup(view.getReassociationIndices(), getRank(result)),
                prepend(length, view.getMixedOutputShape()));
          })
          .Case([&](tensor::CollapseShapeOp view) {
            return tensor::CollapseShapeOp::create(
                e, source, prependGroup(view.getReassociationIndices(), getRank(view.getSrc())));
          })
          .Case([&](tensor::ExtractSliceOp view) {
            Value whole = tensor::ExtractSliceOp::create(
                e, source, prepend(zero, view.getMixedOffsets()),
                prepend(length, view.getMixedSizes()), prepend(one, view.getMixedStrides()));
            SmallVector<int64_t> dropped;
            for (llvm::SmallBitVector own = view.getDroppedDims(); int64_t d : own.set_bits())
              dropped.push_back(d + 1);
            return t.dropUnits(whole, dropped);
          })
          .Case([&](tensor::PadOp view) {
            return tensor::PadOp::create(
                e, Type(), source, prepend(zero, view.getMixedLowPad()),
                prepend(zero, view.getMixedHighPad()),
                cloneBody(e, *view.getBody(), Values(getRank(result), t.toIndex(zero))).front());
          })
          .Case([&](tensor::ConcatOp view) {
            return tensor::ConcatOp::create(e, static_cast<int64_t>(view.getDim()) + 1,
                                            llvm::map_to_vector(view.getInputs(), [&](Value part) {
                                              return repeat(part, part);
                                            }));
          })
          .Case([&](StopGradientOp) { return StopGradientOp::create(e, source.getType(), source); })
          .Case([&](tensor::CastOp) { return source; })};
}

void stackOp(Tensors &t, Operation *op, OpFoldResult length, IRMapping &stacks) {
  t.e.setLoc(op->getLoc());
  int64_t stated = getConstantIntValue(length).value_or(ShapedType::kDynamic);
  for (auto [result, stack] :
       llvm::zip_equal(op->getResults(), Stacker(t, length, stacks).stack(op)))
    stacks.map(result, t.cast(stack, getStackType(result, stated).getShape()));
}

} // namespace kernelfuse::kernel
