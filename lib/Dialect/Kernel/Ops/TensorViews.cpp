// What the views of the tensor dialect mean.

#include "Views.h"
#include "kernelfuse/IR/CloneBody.h"
#include "kernelfuse/Support/Limits.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::tensor;

namespace kernelfuse::kernel {

using Groups = ArrayRef<ReassociationIndices>;

// Between the indices of a reshape's side with more dimensions, whose sizes are `wide`, and its
// side with fewer.

static Exprs mergeIndices(Groups groups, const Exprs &wide, ArrayRef<AffineExpr> indices,
                          AffineExpr zero) {
  Exprs merged(groups.size(), zero);
  for (auto [group, flat] : llvm::zip(groups, merged))
    for (int64_t d : group)
      flat = flat * wide[d] + indices[d];
  return merged;
}

/// The quotient and the remainder. Only merging makes `outer * size + inner`, and there the inner
/// index is below the size, so a split undoes that.
static std::pair<AffineExpr, AffineExpr> divide(AffineExpr index, AffineExpr size) {
  auto sum = dyn_cast<AffineBinaryOpExpr>(index);
  if (sum && sum.getKind() == AffineExprKind::Add)
    for (auto [scaled, inner] :
         {std::pair(sum.getLHS(), sum.getRHS()), {sum.getRHS(), sum.getLHS()}})
      if (auto product = dyn_cast<AffineBinaryOpExpr>(scaled);
          product && isa<AffineDimExpr>(inner) && product.getLHS() * size == scaled)
        return {product.getLHS(), inner};
  return {index.floorDiv(size), index % size};
}

static Exprs splitIndices(Groups groups, const Exprs &wide, ArrayRef<AffineExpr> indices,
                          AffineExpr zero) {
  Exprs split(wide.size(), zero);
  for (auto [group, index] : llvm::zip(groups, indices)) {
    // An empty dimension has no index to compute, and dividing by its size is undefined.
    auto spread =
        llvm::filter_to_vector(group, [&](int64_t d) { return !isUnit(wide[d]) && wide[d] != 0; });
    AffineExpr rest = index;
    for (int64_t d : llvm::reverse(spread)) {
      if (d == spread.front())
        split[d] = rest;
      else
        std::tie(rest, split[d]) = divide(rest, wide[d]);
    }
    for (int64_t d : group)
      if (wide[d] == 0)
        split[d] = index;
  }
  return split;
}

static Exprs multiplyGroups(Groups groups, const Exprs &wide, Sizes &sizes) {
  Exprs products(groups.size(), sizes.getConstant(1));
  for (auto [group, product] : llvm::zip(groups, products))
    for (int64_t d : group)
      product = product * wide[d];
  return products;
}

static Exprs inferFromType(Operation *op, ValueRange dynamic, Sizes &sizes) {
  Exprs shape;
  auto next = dynamic.begin();
  for (int64_t size : getShape(op->getResult(0).getType()))
    shape.push_back(ShapedType::isDynamic(size) ? sizes.getExpr(*next++) : sizes.getConstant(size));
  sizes.requireCountable(shape, {});
  return shape;
}

/// Two reversals cancel, which the simplifier would not see.
static AffineExpr advance(AffineExpr offset, AffineExpr steps, AffineExpr stride) {
  AffineExpr index = steps * stride + offset;
  if (stride == -1)
    steps.walk([&](AffineExpr part) {
      if (isa<AffineDimExpr>(part) && steps == part * stride + offset)
        index = part;
    });
  return index;
}

namespace {
template <typename Model, typename Op>
using Indexed = IndexedOpInterface::ExternalModel<Model, Op>;

struct Cast : Indexed<Cast, CastOp> {
  static Exprs inferSizes(CastOp op, Sizes &sizes) { return sizes.getSizes(op.getSource()); }
  Elements getSources(Operation *op, Indexing &indexing, const Element &element) const {
    return indexing.atSameIndices(op->getOperands(), element);
  }
  Placement getPlacement(Operation *, Sizes &) const { return {Placement::Renames}; }
};

struct Splat : Indexed<Splat, SplatOp> {
  static Exprs inferSizes(SplatOp op, Sizes &sizes) {
    return inferFromType(op, op.getDynamicSizes(), sizes);
  }
  Elements getSources(Operation *op, Indexing &indexing, const Element &) const {
    return {indexing.at(op->getOperand(0), {})};
  }
};

/// Its elements are zeros, so that the bits are the same on every run.
struct Empty : Indexed<Empty, EmptyOp> {
  static Exprs inferSizes(EmptyOp op, Sizes &sizes) {
    return inferFromType(op, op.getDynamicSizes(), sizes);
  }
  Elements getSources(Operation *, Indexing &, const Element &) const { return {}; }
  Value buildElement(Operation *op, ElementBuilder &builder, const Element &, ValueRange) const {
    return builder.e.zeros(cast<EmptyOp>(op).getType().getElementType()).front();
  }
  bool isUnspecified(Operation *) const { return true; }
};

struct Slice : Indexed<Slice, ExtractSliceOp> {
  static Exprs inferSizes(ExtractSliceOp op, Sizes &sizes) {
    Exprs source = sizes.getSizes(op.getSource()), offsets = sizes.getExprs(op.getMixedOffsets()),
          counts = sizes.getExprs(op.getMixedSizes()),
          strides = sizes.getExprs(op.getMixedStrides()), result;
    llvm::SmallBitVector dropped = op.getDroppedDims();
    for (size_t d = 0; d < source.size(); ++d) {
      Int offset = sizes.onHost(offsets[d]), count = sizes.onHost(counts[d]),
          stride = sizes.onHost(strides[d]), size = sizes.onHost(source[d]);
      // By division, as the last index could overflow.
      Int room = (stride > 0).choose(size - 1 - offset, offset) / stride.max(stride * -1).max(1);
      Int inside =
          offset.isBelow(size) & stride.equals(0).choose(count > 0, (count - 1).isBelow(room + 1));
      sizes.require(count.equals(0) | inside,
                    "a slice with offset {}, size {} and stride {} does not fit dimension " +
                        Twine(d) + ", of size {}; keep it inside",
                    {offsets[d], counts[d], strides[d], source[d]});
      if (!dropped[d])
        result.push_back(counts[d]);
    }
    return result;
  }
  Elements getSources(Operation *op, Indexing &indexing, const Element &element) const {
    auto slice = cast<ExtractSliceOp>(op);
    llvm::SmallBitVector dropped = slice.getDroppedDims();
    ArrayRef<AffineExpr> indices = element.getIndices();
    Exprs from = indexing.sizes.getExprs(slice.getMixedOffsets());
    for (auto [d, index, stride] : llvm::enumerate(from, slice.getMixedStrides()))
      if (!dropped[d])
        index = advance(index, indices.consume_front(), indexing.sizes.getExpr(stride));
    return {indexing.at(slice.getSource(), from, element.unchecked)};
  }
  int64_t getIndexCost(Operation *) const { return 1; }
  Placement getPlacement(Operation *op, Sizes &sizes) const {
    auto slice = cast<ExtractSliceOp>(op);
    Placement placement{Placement::Selects, /*dropsDimension=*/false, /*takesOneOrAll=*/true};
    for (auto [size, count, stride] :
         llvm::zip(sizes.getSizes(slice.getSource()), sizes.getExprs(slice.getMixedSizes()),
                   slice.getStaticStrides())) {
      if (stride <= 0)
        return {};
      placement.dropsDimension |= isUnit(count) && !isUnit(size);
      placement.takesOneOrAll &= isUnit(count) || (count == size && stride == 1);
    }
    return placement;
  }
  void place(Operation *op, Sizes &sizes, unsigned, Destination &to) const {
    auto slice = cast<ExtractSliceOp>(op);
    Exprs inSlice;
    llvm::SmallBitVector dropped = slice.getDroppedDims();
    for (auto [d, index, offset, count, stride] :
         llvm::enumerate(to.indices, slice.getMixedOffsets(), slice.getMixedSizes(),
                         slice.getStaticStrides())) {
      AffineExpr distance = index - sizes.getExpr(offset);
      bool single = isUnit(sizes.getExpr(count));
      to.zeros.push_back(single ? distance : distance % stride);
      if (!dropped[d])
        inSlice.push_back(single ? distance * 0 : distance.floorDiv(stride));
    }
    to.indices = inSlice;
    to.unchecked = true;
  }
};

struct Expand : Indexed<Expand, ExpandShapeOp> {
  static Exprs inferSizes(ExpandShapeOp op, Sizes &sizes) {
    Exprs result = sizes.getExprs(op.getMixedOutputShape());
    sizes.requireCountable(result, {});
    for (auto [size, product] :
         llvm::zip(sizes.getSizes(op.getSrc()),
                   multiplyGroups(op.getReassociationIndices(), result, sizes)))
      sizes.requireEqual(size, product,
                         "a dimension of size {} cannot expand to sizes whose product is {}");
    return result;
  }
  Elements getSources(Operation *op, Indexing &indexing, const Element &element) const {
    Exprs from = mergeIndices(cast<ExpandShapeOp>(op).getReassociationIndices(),
                              indexing.sizes.getSizes(op->getResult(0)), element.getIndices(),
                              indexing.sizes.getConstant(0));
    return {indexing.at(op->getOperand(0), from, element.unchecked)};
  }
  Placement getPlacement(Operation *, Sizes &) const { return {Placement::Splits}; }
  void place(Operation *op, Sizes &sizes, unsigned, Destination &to) const {
    to.indices = splitIndices(cast<ExpandShapeOp>(op).getReassociationIndices(),
                              sizes.getSizes(op->getResult(0)), to.indices, sizes.getConstant(0));
  }
};

struct Collapse : Indexed<Collapse, CollapseShapeOp> {
  static Exprs inferSizes(CollapseShapeOp op, Sizes &sizes) {
    return multiplyGroups(op.getReassociationIndices(), sizes.getSizes(op.getSrc()), sizes);
  }
  Elements getSources(Operation *op, Indexing &indexing, const Element &element) const {
    Exprs from = splitIndices(cast<CollapseShapeOp>(op).getReassociationIndices(),
                              indexing.sizes.getSizes(op->getOperand(0)), element.getIndices(),
                              indexing.sizes.getConstant(0));
    return {indexing.at(op->getOperand(0), from, element.unchecked)};
  }
  /// A division and a remainder double the expression.
  int64_t getIndexCost(Operation *op) const {
    auto countSpread = [](Value tensor) {
      return llvm::count_if(getShape(tensor.getType()), [](int64_t size) { return size != 1; });
    };
    return countSpread(op->getOperand(0)) > countSpread(op->getResult(0)) ? 6 : 0;
  }
  Placement getPlacement(Operation *, Sizes &) const { return {Placement::Merges}; }
  void place(Operation *op, Sizes &sizes, unsigned, Destination &to) const {
    to.indices = mergeIndices(cast<CollapseShapeOp>(op).getReassociationIndices(),
                              sizes.getSizes(op->getOperand(0)), to.indices, sizes.getConstant(0));
  }
};

struct Pad : Indexed<Pad, PadOp> {
  static Exprs inferSizes(PadOp op, Sizes &sizes) {
    Exprs result = sizes.getSizes(op.getSource());
    for (auto [size, low, high] : llvm::zip(result, sizes.getExprs(op.getMixedLowPad()),
                                            sizes.getExprs(op.getMixedHighPad()))) {
      sizes.require(
          sizes.onHost(low).isBelow(maxElements) & sizes.onHost(high).isBelow(maxElements),
          "the padding is {} and {}; each must be 0 or more, and below 2^48", {low, high});
      size = size + low + high;
    }
    sizes.requireCountable(result, op.getSource());
    return result;
  }
  static Exprs getInSource(PadOp op, Sizes &sizes, const Element &element) {
    Exprs from(element.getIndices());
    for (auto [index, low] : llvm::zip(from, op.getMixedLowPad()))
      index = index - sizes.getExpr(low);
    return from;
  }
  static SetVector<Value> getScalars(PadOp op) {
    SetVector<Value> scalars;
    getUsedValuesDefinedAbove(op.getRegion(), scalars);
    return scalars;
  }
  Elements getSources(Operation *op, Indexing &indexing, const Element &element) const {
    auto pad = cast<PadOp>(op);
    Elements sources{indexing.at(pad.getSource(), getInSource(pad, indexing.sizes, element),
                                 /*unchecked=*/true)};
    for (Value scalar : getScalars(pad))
      sources.push_back(indexing.at(scalar, {}));
    return sources;
  }
  Value buildElement(Operation *op, ElementBuilder &builder, const Element &element,
                     ValueRange sources) const {
    auto pad = cast<PadOp>(op);
    Emitter &e = builder.e;
    Sizes &sizes = builder.indexing.sizes;
    IRMapping mapping;
    mapping.map(getScalars(pad), sources.drop_front());
    Values arguments;
    for (auto [argument, index] : llvm::zip(pad.getBody()->getArguments(), element.getIndices()))
      arguments.push_back(argument.use_empty()
                              ? Value()
                              : e.fromBits(builder.emitIndex(index), argument.getType()));
    Value padding = cloneBody(e, *pad.getBody(), arguments, mapping).front();
    return e.select(
        builder.isInRange(getInSource(pad, sizes, element), sizes.getSizes(pad.getSource())),
        sources.front(), padding);
  }
  int64_t getIndexCost(Operation *) const { return 1; }
};

struct Concat : Indexed<Concat, ConcatOp> {
  static Exprs inferSizes(ConcatOp op, Sizes &sizes) {
    Exprs result = sizes.getSizes(op.getInputs().front());
    for (Value input : op.getInputs().drop_front())
      for (auto [d, size] : llvm::enumerate(sizes.getSizes(input))) {
        if (d == op.getDim())
          result[d] = result[d] + size;
        else
          sizes.requireEqual(result[d], size,
                             "the joined tensors have sizes {} and {} in dimension " + Twine(d) +
                                 "; they must be equal");
      }
    sizes.requireCountable(result, op.getInputs());
    return result;
  }
  Elements getSources(Operation *op, Indexing &indexing, const Element &element) const {
    size_t axis = cast<ConcatOp>(op).getDim();
    Elements sources;
    Exprs from(element.getIndices());
    for (Value input : op->getOperands()) {
      AffineExpr size = indexing.sizes.getSizes(input)[axis];
      auto index = dyn_cast<AffineConstantExpr>(from[axis]),
           end = dyn_cast<AffineConstantExpr>(size);
      if (index && end && index.getValue() >= 0 && index.getValue() < end.getValue())
        return {indexing.at(input, from, element.unchecked)};
      sources.push_back(indexing.at(input, from, /*unchecked=*/true));
      from[axis] = from[axis] - size;
    }
    return sources;
  }
  Value buildElement(Operation *op, ElementBuilder &builder, const Element &element,
                     ValueRange sources) const {
    size_t axis = cast<ConcatOp>(op).getDim();
    AffineExpr index = element.getIndices()[axis];
    Value chosen = sources.front();
    for (auto [number, source] : llvm::enumerate(sources)) {
      AffineExpr size = builder.indexing.sizes.getSizes(op->getOperand(number))[axis];
      if (number > 0)
        chosen = builder.e.select(builder.isInRange(index, size), source, chosen);
      index = index - size;
    }
    return chosen;
  }
  int64_t getIndexCost(Operation *) const { return 1; }
  Placement getPlacement(Operation *op, Sizes &) const {
    size_t axis = cast<ConcatOp>(op).getDim();
    auto isFew = [&](Type type) {
      return getShape(type)[axis] > 0 && getShape(type)[axis] <= maxComponents;
    };
    return {isFew(op->getResult(0).getType()) && llvm::all_of(op->getOperandTypes(), isFew)
                ? Placement::Joins
                : Placement::Appends};
  }
  void place(Operation *op, Sizes &sizes, unsigned operand, Destination &to) const {
    size_t axis = cast<ConcatOp>(op).getDim();
    for (Value before : op->getOperands().take_front(operand))
      to.indices[axis] = to.indices[axis] + sizes.getSizes(before)[axis];
  }
};
} // namespace

void registerTensorViews(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, TensorDialect *) {
    attachModel<CastOp, Cast>(context);
    attachModel<SplatOp, Splat>(context);
    attachModel<EmptyOp, Empty>(context);
    attachModel<ExtractSliceOp, Slice>(context);
    attachModel<ExpandShapeOp, Expand>(context);
    attachModel<CollapseShapeOp, Collapse>(context);
    attachModel<PadOp, Pad>(context);
    attachModel<ConcatOp, Concat>(context);
  });
}

} // namespace kernelfuse::kernel
