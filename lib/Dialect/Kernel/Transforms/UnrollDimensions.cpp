// kernel-unroll-dimensions: takes tensors apart along small static dimensions, where a scan would
// otherwise have to store them for the ops that work across those.

#include "Components.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/IR/CloneBody.h"
#include "kernelfuse/Passes.h"
#include "kernelfuse/Support/Limits.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELUNROLLDIMENSIONS
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::kernel {

using Values = SmallVector<Value>;

/// Copies that would not fit one region gain nothing.
static constexpr int64_t maxCopiedOperations = 1600;

static bool isSmall(int64_t size) { return size > 1 && size <= maxComponents; }

static bool fits(const Components::Cone &cone, int64_t components) {
  return cone.operations * components <= maxCopiedOperations;
}

/// Whether a scan follows closely, with only maps and reshapes in between.
static bool feedsScan(Operation *op) {
  constexpr size_t searched = 16;
  SetVector<Operation *> reached;
  reached.insert(op);
  for (size_t i = 0; i < std::min(reached.size(), searched); ++i)
    for (Operation *user : reached[i]->getUsers()) {
      if (isa<ScanOp>(user))
        return true;
      if (isa<MapOp, tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp>(user))
        reached.insert(user);
    }
  return false;
}

static Value castTo(OpBuilder &builder, Type type, Value tensor) {
  return type == tensor.getType() ? tensor
                                  : tensor::CastOp::create(builder, tensor.getLoc(), type, tensor);
}

/// If the reduction is a sum of products in f32 or f64, their two factors. Otherwise nothing.
static Values findFactors(ReduceOp reduce) {
  Block &body = reduce.getBody().front();
  auto sum = body.back().getOperand(0).getDefiningOp<arith::AddFOp>();
  if (!sum || !isa<Float32Type, Float64Type>(sum.getType()) ||
      !llvm::equal(sum->getOperands(), body.getArguments()))
    return {};
  auto terms = dyn_cast<OpResult>(reduce.getInputs()[0]);
  auto map = terms ? dyn_cast<MapOp>(terms.getOwner()) : MapOp();
  if (!map)
    return {};
  Block &source = map.getBody().front();
  auto product = source.back().getOperand(terms.getResultNumber()).getDefiningOp<arith::MulFOp>();
  Values factors;
  for (Value factor : product ? ValueRange(product->getOperands()) : ValueRange())
    if (auto argument = dyn_cast<BlockArgument>(factor); argument && argument.getOwner() == &source)
      factors.push_back(map.getInputs()[argument.getArgNumber()]);
  // The map's other operands may add to its shape.
  return factors.size() == 2 && map.getInputs().size() <= (factors[0] == factors[1] ? 1U : 2U)
             ? factors
             : Values();
}

/// An expanded reduction, as a map that folds the components in order.
static void unroll(ReduceOp reduce, Components &components) {
  SmallVector<int64_t> shape = *getBroadcastShape(reduce.getInputs().getTypes());
  int64_t count = 1, rank = std::ssize(shape);
  Components::Cone cone;
  // Fusion makes a serial loop of the components, unless they lie side by side in memory.
  bool suitsLoop = true;
  for (int64_t axis : reduce.getAxes()) {
    if (shape[axis] != 1 && !isSmall(shape[axis]))
      return;
    count *= shape[axis];
    SmallVector<Dimension> dimensions;
    for (Value input : reduce.getInputs())
      if (std::optional<Dimension> own = alignDimension(input, axis, rank))
        dimensions.push_back(*own);
    Components::Cone along = components.survey(dimensions);
    cone.operations = std::max(cone.operations, along.operations);
    cone.hasCollective |= along.hasCollective || along.hasJoin;
    suitsLoop &= along.hasScan && !along.hasJoin && !along.hasUnrolled &&
                 along.interleavedRank < rank - llvm::count(shape, 1);
  }
  reduce.getBody().walk([&](Operation *) { ++cone.operations; });
  if (suitsLoop || !isSmall(count) || !fits(cone, count) ||
      (!cone.hasCollective && !feedsScan(reduce)))
    return;

  Values operands(reduce.getInit()), factors = findFactors(reduce);
  for (int64_t number = 0; number < count; ++number)
    for (Value input : factors.empty() ? ValueRange(reduce.getInputs()) : ValueRange(factors)) {
      int64_t rest = number;
      for (int64_t axis : llvm::reverse(reduce.getAxes())) {
        if (std::optional<Dimension> own = alignDimension(input, axis, rank))
          input = components.get(*own, rest % shape[axis]);
        rest /= shape[axis];
      }
      operands.push_back(input);
    }
  OpBuilder builder(reduce);
  Block &body = reduce.getBody().front();
  auto fold = [&](ValueRange elements) {
    size_t width = reduce.getNumResults();
    Values state(elements.take_front(width));
    if (!factors.empty()) {
      for (size_t next = 1; next < elements.size(); next += 2)
        state[0] = math::FmaOp::create(builder, reduce.getLoc(), elements[next], elements[next + 1],
                                       state[0]);
      return state;
    }
    for (size_t next = width; next < elements.size(); next += width) {
      llvm::append_range(state, elements.slice(next, width));
      state = cloneBody(builder, body, state);
    }
    return state;
  };
  reduce->replaceAllUsesWith(
      createMap(builder, reduce.getLoc(), operands, fold, getShape(reduce.getType(0))));
}

/// A slice that picks one component comes to take it from that component's own ops.
static void unroll(tensor::ExtractSliceOp slice, Components &components) {
  for (int64_t d = 0; d < slice.getSourceType().getRank(); ++d) {
    int64_t size = slice.getSourceType().getDimSize(d), index = slice.getStaticOffsets()[d];
    if (!isSmall(size) || slice.getStaticSizes()[d] != 1 || index < 0 || index >= size)
      continue;
    Components::Cone cone = components.survey(Dimension{slice.getSource(), d});
    if (!fits(cone, size) || (!cone.hasCollective && !cone.hasJoin))
      continue;
    slice.getSourceMutable().assign(components.get({slice.getSource(), d}, index));
    SmallVector<int64_t> offsets(slice.getStaticOffsets());
    offsets[d] = 0;
    slice.setStaticOffsets(offsets);
  }
}

/// A result that is made of components is joined last of all, so that each is stored where it is
/// made.
static Value joinLast(OpBuilder &builder, Value result, Components &components,
                      int64_t room = maxComponents) {
  for (auto [d, size] : llvm::enumerate(getShape(result.getType()))) {
    Dimension dimension{result, d};
    if (!isSmall(size) || size > room)
      continue;
    if (Components::Cone cone = components.survey(dimension);
        !fits(cone, size) || (!cone.hasUnrolled && !cone.hasJoin))
      continue;
    Values parts;
    for (int64_t index = 0; index < size; ++index)
      parts.push_back(joinLast(builder, components.get(dimension, index), components, room / size));
    return castTo(
        builder, result.getType(),
        tensor::ConcatOp::create(builder, result.getLoc(), static_cast<int64_t>(d), parts));
  }
  return result;
}

DenseSet<Operation *> unrollDimensions(func::FuncOp program) {
  Components components;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(program.front()))) {
    if (op->use_empty())
      continue;
    if (auto reduce = dyn_cast<ReduceOp>(op))
      unroll(reduce, components);
    else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
      unroll(slice, components);
  }
  OpBuilder builder(&program.front().back());
  for (OpOperand &result : program.front().back().getOpOperands())
    result.set(joinLast(builder, result.get(), components));
  return std::move(components.collectives);
}

namespace {
struct UnrollDimensions : impl::KernelUnrollDimensionsBase<UnrollDimensions> {
  void runOnOperation() override {
    if (failed(normalizePrograms(getOperation())))
      return signalPassFailure();
    for (func::FuncOp program : getPrograms(getOperation())) {
      expandCombiners(program);
      unrollDimensions(program);
    }
  }
};
} // namespace

} // namespace kernelfuse::kernel
