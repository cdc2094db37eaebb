// The components of a tensor along a small static dimension.

#include "Components.h"

#include "kernelfuse/Dialect/Kernel/IR/LinalgViews.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kernelfuse::kernel {

std::optional<Dimension> alignDimension(Value operand, int64_t dimension, int64_t rank) {
  ArrayRef<int64_t> shape = getShape(operand.getType());
  int64_t own = dimension - (rank - std::ssize(shape));
  return own >= 0 && shape[own] != 1 ? std::optional<Dimension>({operand, own}) : std::nullopt;
}

/// For each operand, its dimension that becomes one of the result's, if any does.
using Sources = SmallVector<std::optional<Dimension>>;

/// The one dimension of a group that is not of size 1, or -1.
static int64_t findSpread(ArrayRef<int64_t> group, ArrayRef<int64_t> shape) {
  auto spread = llvm::filter_to_vector(group, [&](int64_t d) { return shape[d] != 1; });
  return spread.size() == 1 ? spread.front() : -1;
}

static int64_t findSliced(tensor::ExtractSliceOp slice, int64_t dimension) {
  llvm::SmallBitVector dropped = slice.getDroppedDims();
  int own = dropped.find_first_unset();
  for (; dimension > 0; --dimension)
    own = dropped.find_next_unset(own);
  int64_t size = slice.getSourceType().getDimSize(own);
  bool isWhole = ShapedType::isStatic(size) && slice.getStaticSizes()[own] == size &&
                 slice.getStaticOffsets()[own] == 0 && slice.getStaticStrides()[own] == 1;
  return isWhole ? own : -1;
}

/// Nothing, unless the op treats each index of that dimension of its results apart and alike.
static std::optional<Sources> findSources(Operation *op, int64_t dimension) {
  if (!op || op->getNumOperands() == 0)
    return std::nullopt;
  ArrayRef<int64_t> shape = getShape(op->getResult(0).getType());
  Sources sources(op->getNumOperands());
  auto alignAll = [&] {
    for (auto [source, operand] : llvm::zip(sources, op->getOperands()))
      source = alignDimension(operand, dimension, std::ssize(shape));
    return llvm::any_of(sources, [](const auto &source) { return source.has_value(); });
  };
  auto from = [&](int64_t own) {
    sources[0] = {op->getOperand(0), own};
    return own >= 0;
  };
  bool passes =
      llvm::TypeSwitch<Operation *, bool>(op)
          .Case<MapOp, tensor::CastOp>([&](auto) { return alignAll(); })
          .Case([&](ScanOp scan) { return scan.getAxisAttr().getInt() != dimension && alignAll(); })
          .Case([&](ReduceOp reduce) {
            return !llvm::is_contained(reduce.getAxes(), dimension) && alignAll();
          })
          .Case([&](tensor::ConcatOp concat) {
            return concat.getDimAttr().getInt() != dimension && alignAll();
          })
          .Case([&](tensor::ExtractSliceOp slice) { return from(findSliced(slice, dimension)); })
          .Case([&](tensor::CollapseShapeOp collapse) {
            return from(findSpread(collapse.getReassociationIndices()[dimension],
                                   collapse.getSrcType().getShape()));
          })
          .Case([&](tensor::ExpandShapeOp expand) {
            for (auto [own, group] : llvm::enumerate(expand.getReassociationIndices()))
              if (findSpread(group, shape) == dimension && ShapedType::isStatic(shape[dimension]))
                return from(static_cast<int64_t>(own));
            return false;
          })
          .Default([&](Operation *) {
            std::optional<SmallVector<int64_t>> placed = getPlacedDimensions(op);
            if (!placed)
              return false;
            sources[1] = {op->getOperand(1), dimension};
            return !llvm::is_contained(*placed, dimension) ||
                   from(llvm::find(*placed, dimension) - placed->begin());
          });
  return passes ? std::optional(sources) : std::nullopt;
}

/// The concatenation, if it joins parts of known sizes along that dimension.
static tensor::ConcatOp findJoin(Dimension dimension) {
  auto concat = dimension.first.getDefiningOp<tensor::ConcatOp>();
  auto isKnown = [&](Type part) { return ShapedType::isStatic(getShape(part)[dimension.second]); };
  return concat && concat.getDimAttr().getInt() == dimension.second &&
                 llvm::all_of(concat.getInputs().getTypes(), isKnown)
             ? concat
             : nullptr;
}

Components::Cone Components::survey(ArrayRef<Dimension> dimensions) const {
  constexpr int64_t enough = 512;
  Cone cone;
  SetVector<Dimension> reached(dimensions.begin(), dimensions.end());
  DenseSet<Operation *> counted;
  for (size_t i = 0; i < reached.size() && cone.operations < enough; ++i) {
    auto [value, d] = reached[i];
    if (tensor::ConcatOp join = findJoin({value, d})) {
      cone.hasJoin = true;
      ++cone.operations;
      for (Value part : join.getInputs())
        if (getShape(part.getType())[d] != 1)
          reached.insert({part, d});
    }
    Operation *op = value.getDefiningOp();
    std::optional<Sources> sources = findSources(op, d);
    if (!sources) {
      ArrayRef<int64_t> shape = getShape(value.getType());
      if (llvm::all_of(shape.drop_front(d + 1), [](int64_t size) { return size == 1; }))
        cone.interleavedRank =
            std::max(cone.interleavedRank, std::ssize(shape) - llvm::count(shape, 1));
      continue;
    }
    cone.hasScan |= isa<ScanOp>(op);
    if (counted.insert(op).second)
      op->walk(
          [&](Operation *inner) { cone.operations += !isa<YieldOp, arith::ConstantOp>(inner); });
    cone.hasCollective |= isa<ScanOp, ReduceOp>(op);
    cone.hasUnrolled |= isa<ScanOp, ReduceOp>(op) && made.contains({{value, d}, 0});
    for (const std::optional<Dimension> &source : *sources)
      if (source)
        reached.insert(*source);
  }
  if (cone.operations >= enough)
    cone.operations = std::numeric_limits<int32_t>::max();
  return cone;
}

static RankedTensorType withUnit(Type type, int64_t dimension) {
  auto tensor = cast<RankedTensorType>(type);
  SmallVector<int64_t> shape(tensor.getShape());
  shape[dimension] = 1;
  return tensor.clone(shape);
}

static Value slice(Value tensor, int64_t dimension, int64_t index) {
  OpBuilder builder(tensor.getContext());
  builder.setInsertionPointAfterValue(tensor);
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(builder, tensor.getLoc(), tensor);
  SmallVector<OpFoldResult> offsets(sizes.size(), builder.getIndexAttr(0)),
      strides(sizes.size(), builder.getIndexAttr(1));
  // Upstream's verifier refuses a static offset into an empty dimension.
  for (auto [offset, size] : llvm::zip(offsets, getShape(tensor.getType())))
    if (size == 0)
      offset = arith::ConstantIndexOp::create(builder, tensor.getLoc(), 0).getResult();
  offsets[dimension] = builder.getIndexAttr(index);
  sizes[dimension] = strides[dimension];
  return tensor::ExtractSliceOp::create(builder, tensor.getLoc(), tensor, offsets, sizes, strides);
}

Value Components::copy(OpResult result, int64_t dimension, int64_t index) {
  Operation *op = result.getOwner();
  Sources sources = *findSources(op, dimension);
  OpBuilder builder(op->getNextNode());
  Operation *copied = builder.clone(*op);
  for (auto [operand, source] : llvm::zip(copied->getOpOperands(), sources))
    if (source)
      operand.set(get(*source, index));
  // If the op is itself a component, its siblings may come after it.
  for (Value operand : copied->getOperands())
    if (Operation *source = operand.getDefiningOp(); source && copied->isBeforeInBlock(source))
      copied->moveAfter(source);
  auto withSize = [](ArrayRef<int64_t> sizes, int64_t d) {
    SmallVector<int64_t> changed(sizes);
    changed[d] = 1;
    return changed;
  };
  if (auto view = dyn_cast<tensor::ExtractSliceOp>(copied))
    view.setStaticSizes(withSize(view.getStaticSizes(), sources[0]->second));
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(copied))
    expand.setStaticOutputShape(withSize(expand.getStaticOutputShape(), dimension));
  if (isa<ScanOp, ReduceOp>(op))
    collectives.insert(copied);
  for (auto [whole, component] : llvm::zip(op->getResults(), copied->getResults())) {
    component.setType(withUnit(whole.getType(), dimension));
    made[{{whole, dimension}, index}] = component;
  }
  return copied->getResult(result.getResultNumber());
}

Value Components::get(Dimension dimension, int64_t index) {
  auto [value, d] = dimension;
  if (getShape(value.getType())[d] == 1)
    return value;
  if (Value known = made.lookup({dimension, index}))
    return known;
  if (tensor::ConcatOp join = findJoin(dimension)) {
    int64_t rest = index;
    for (Value part : join.getInputs()) {
      int64_t size = getShape(part.getType())[d];
      // A part must also agree with the whole on which of the other sizes are static.
      if (rest >= 0 && rest < size && withUnit(part.getType(), d) == withUnit(value.getType(), d))
        return get({part, d}, rest);
      rest -= size;
    }
  }
  if (findSources(value.getDefiningOp(), d))
    return copy(cast<OpResult>(value), d, index);
  return made[{dimension, index}] = slice(value, d, index);
}

} // namespace kernelfuse::kernel
