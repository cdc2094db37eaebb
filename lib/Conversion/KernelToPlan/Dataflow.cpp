// A program as a graph of elements. Views become index arithmetic here.

#include "Dataflow.h"

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Dialect/Kernel/IR/LinalgViews.h"
#include "kernelfuse/IR/PostOrder.h"
#include "kernelfuse/IR/UsedValues.h"
#include "kernelfuse/Support/Limits.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace kernelfuse::fusion {

/// Those of a region, and room for any number that stand for data.
static constexpr unsigned allDimensions = 1U << 30;

bool isUnit(AffineExpr size) { return size == 1; }

bool isCollective(Operation *op) {
  return isa_and_present<kernel::ScanOp, kernel::ReduceOp, kernel::CompactOp, kernel::ScatterOp>(
      op);
}

bool isGivenInMemory(Value value) {
  return isa<TensorType>(value.getType()) &&
         (isa<BlockArgument>(value) || matchPattern(value, m_Constant()));
}

/// The map in whose body the value is. Constants are the same everywhere, so they are in none.
static kernel::MapOp getEnclosingMap(Value value) {
  return matchPattern(value, m_Constant())
             ? nullptr
             : dyn_cast<kernel::MapOp>(value.getParentBlock()->getParentOp());
}

bool Dataflow::isComputed(Value value) { return isa<OpResult>(value) && getEnclosingMap(value); }

Exprs Dataflow::getSizes(Value value) {
  kernel::MapOp map = getEnclosingMap(value);
  return shapes.getSizes(map ? map.getResult(0) : value);
}

void Dataflow::findRenames(Operation &op) {
  if (auto cast = dyn_cast<tensor::CastOp>(op))
    renamed[cast] = resolve(cast.getSource());
  auto map = dyn_cast<kernel::MapOp>(op);
  if (!map)
    return;
  Block &body = map.getBody().front();
  Exprs sizes = getSizes(map.getResult(0));
  for (auto [argument, input] : llvm::zip(body.getArguments(), map.getInputs()))
    if (isa<TensorType>(input.getType()) && getSizes(input) == sizes)
      renamed[argument] = resolve(input);
  for (auto [result, yielded] : llvm::zip(map.getOutputs(), body.back().getOperands()))
    if (getEnclosingMap(yielded))
      renamed[result] = resolve(yielded);
}

Dataflow::Dataflow(func::FuncOp program, Shapes &shapes)
    : shapes(shapes), context(program.getContext()) {
  Values all(program.getArguments());
  for (Operation &op : program.front()) {
    findRenames(op);
    if (auto map = dyn_cast<kernel::MapOp>(op)) {
      llvm::append_range(all, map.getBody().getArguments());
      for (Operation &inner : map.getBody().front())
        llvm::append_range(all, inner.getResults());
    }
    llvm::append_range(all, op.getResults());
  }
  DenseSet<Value> needed;
  for (Value result : program.front().back().getOperands())
    needed.insert(resolve(result));
  for (Value value : llvm::reverse(all))
    if (needed.contains(value))
      for (const Element &input : getInputs(value))
        needed.insert(input.value);
  live = llvm::filter_to_vector(all, [&](Value value) { return needed.contains(value); });
}

Exprs Dataflow::getIdentity(size_t rank) const {
  Exprs indices;
  for (size_t d = 0; d < rank; ++d)
    indices.push_back(getAffineDimExpr(d, context));
  return indices;
}

Element Dataflow::at(Value value, ArrayRef<AffineExpr> indices, bool unchecked) {
  value = resolve(value);
  Exprs sizes = getSizes(value), own(indices.take_back(sizes.size()));
  for (auto [index, size] : llvm::zip_equal(own, sizes))
    if (isUnit(size))
      index = getAffineConstantExpr(0, context);
  return {value, AffineMap::get(allDimensions, shapes.getNumSymbols(), own, context),
          unchecked && !llvm::all_of(sizes, isUnit)};
}

AffineExpr Dataflow::getDataIndex(const Element &element) {
  auto *entry = data.insert({element.getKey(), element}).first;
  return getAffineDimExpr(maxRank + (entry - data.begin()), context);
}

std::optional<Element> Dataflow::findData(AffineExpr index) const {
  auto dimension = dyn_cast<AffineDimExpr>(index);
  if (!dimension || dimension.getPosition() < maxRank)
    return std::nullopt;
  return data.begin()[dimension.getPosition() - maxRank].second;
}

bool Dataflow::dependsOn(AffineExpr index, unsigned dimension) const {
  bool depends = index.isFunctionOfDim(dimension);
  index.walk([&](AffineExpr part) {
    if (std::optional<Element> element = depends ? std::nullopt : findData(part))
      depends = llvm::any_of(element->indices.getResults(),
                             [&](AffineExpr own) { return dependsOn(own, dimension); });
  });
  return depends;
}

static std::pair<SmallVector<ReassociationIndices, 4>, Value> getGroups(Operation *reshape) {
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(reshape))
    return {expand.getReassociationIndices(), expand.getResult()};
  auto collapse = cast<tensor::CollapseShapeOp>(reshape);
  return {collapse.getReassociationIndices(), collapse.getSrc()};
}

Exprs Dataflow::collapse(Operation *reshape, ArrayRef<AffineExpr> indices) {
  auto [groups, expanded] = getGroups(reshape);
  Exprs sizes = getSizes(expanded), collapsed;
  for (const ReassociationIndices &group : groups) {
    AffineExpr flat = getAffineConstantExpr(0, context);
    for (int64_t d : group)
      flat = flat * sizes[d] + indices[d];
    collapsed.push_back(flat);
  }
  return collapsed;
}

Exprs Dataflow::expand(Operation *reshape, ArrayRef<AffineExpr> indices) {
  auto [groups, expanded] = getGroups(reshape);
  Exprs sizes = getSizes(expanded), split(sizes.size(), getAffineConstantExpr(0, context));
  for (auto [group, index] : llvm::zip(groups, indices)) {
    // An empty dimension has no index to compute, and dividing by its size is undefined.
    auto spread = llvm::filter_to_vector(
        group, [&](int64_t d) { return !isUnit(sizes[d]) && sizes[d] != 0; });
    AffineExpr rest = index;
    for (int64_t d : llvm::reverse(spread)) {
      split[d] = d == spread.front() ? rest : rest % sizes[d];
      rest = rest.floorDiv(sizes[d]);
    }
    for (int64_t d : group)
      if (sizes[d] == 0)
        split[d] = index;
  }
  return split;
}

Elements Dataflow::getViewInputs(Operation *op, const Element &element) {
  ArrayRef<AffineExpr> indices = element.indices.getResults();
  Exprs from;
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    llvm::SmallBitVector dropped = slice.getDroppedDims();
    for (auto [d, offset, stride] :
         llvm::enumerate(slice.getMixedOffsets(), slice.getMixedStrides())) {
      from.push_back(shapes.getExpr(offset));
      if (!dropped[d])
        from.back() = indices.consume_front() * shapes.getExpr(stride) + from.back();
    }
  } else if (isa<tensor::ExpandShapeOp>(op)) {
    from = collapse(op, indices);
  } else if (isa<tensor::CollapseShapeOp>(op)) {
    from = expand(op, indices);
  } else if (auto pad = dyn_cast<tensor::PadOp>(op)) {
    for (auto [index, low] : llvm::zip(indices, pad.getMixedLowPad()))
      from.push_back(index - shapes.getExpr(low));
    Elements inputs{at(pad.getSource(), from, /*unchecked=*/true)};
    SetVector<Value> scalars;
    getUsedValuesDefinedAbove(pad.getRegion(), scalars);
    for (Value scalar : scalars)
      inputs.push_back(at(scalar, {}));
    return inputs;
  } else if (auto concat = dyn_cast<tensor::ConcatOp>(op)) {
    Elements inputs;
    from.assign(indices);
    for (Value input : concat.getInputs()) {
      inputs.push_back(at(input, from, /*unchecked=*/true));
      from[concat.getDim()] = from[concat.getDim()] - getSizes(input)[concat.getDim()];
    }
    return inputs;
  } else if (std::optional<SmallVector<int64_t>> placed = kernel::getPlacedDimensions(op)) {
    for (int64_t d : *placed)
      from.push_back(indices[d]);
  }
  return {at(op->getOperand(0), from, element.unchecked)};
}

Elements Dataflow::getInputs(const Element &element) {
  Value value = element.value;
  Operation *op = value.getDefiningOp();
  auto atSameIndices = [&](ValueRange operands) {
    return llvm::map_to_vector<4>(operands, [&](Value operand) {
      return at(operand, element.indices.getResults(), element.unchecked);
    });
  };
  if (!op) {
    kernel::MapOp map = getEnclosingMap(value);
    return map ? atSameIndices(map.getInputs()[cast<BlockArgument>(value).getArgNumber()])
               : Elements();
  }
  unsigned number = cast<OpResult>(value).getResultNumber();
  if (isa<kernel::IotaOp, arith::ConstantOp>(op) || shapes.getScalar(value))
    return {};
  if (auto map = dyn_cast<kernel::MapOp>(op))
    return atSameIndices(map.getBody().front().back().getOperand(number));
  if (auto compact = dyn_cast<kernel::CompactOp>(op)) {
    Elements inputs = atSameIndices(compact.getInputs()[number]);
    inputs.push_back(at(compact.getMask(), element.indices.getResult(0)));
    if (!compact.getFill().empty())
      inputs.push_back(at(compact.getFill()[number], {}));
    return inputs;
  }
  if (auto gather = dyn_cast<kernel::GatherOp>(op)) {
    Elements inputs = atSameIndices(gather.getIndices());
    Exprs from(element.indices.getResults());
    from[gather.getResultAxis()] = getDataIndex(inputs.front());
    inputs.push_back(at(gather.getSource(), from, /*unchecked=*/true));
    if (gather.getFill())
      inputs.push_back(at(gather.getFill(), {}));
    return inputs;
  }
  if (auto scatter = dyn_cast<kernel::ScatterOp>(op))
    return atSameIndices({scatter.getValues(), scatter.getIndices(), scatter.getBase()});
  if (isCollective(op))
    return atSameIndices(op->getOperands());
  return isa<TensorType>(value.getType()) ? getViewInputs(op, element)
                                          : atSameIndices(getUsedValues(op).getArrayRef());
}

Elements Dataflow::collect(ArrayRef<Element> wanted, function_ref<bool(const Element &)> stopsAt) {
  Elements ordered;
  DenseSet<Element::Key> seen;
  // Leaves are visited last, so that each is loaded just before its use.
  Elements roots;
  appendInTurn(roots, wanted, stopsAt);
  auto enter = [&](const Element &element, Elements &next) {
    if (!seen.insert(element.getKey()).second)
      return false;
    Elements inputs = stopsAt(element) ? Elements() : getInputs(element);
    // The elements of a gather's source cannot be found before its index is.
    if (!inputs.empty() && element.value.getDefiningOp<kernel::GatherOp>())
      next.push_back(inputs.front());
    appendInTurn(next, inputs, stopsAt);
    return true;
  };
  visitPostOrder<Element>(roots, enter,
                          [&](const Element &element) { ordered.push_back(element); });
  return ordered;
}

} // namespace kernelfuse::fusion
