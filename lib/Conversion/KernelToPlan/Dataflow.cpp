// A program as a graph of elements.

#include "Dataflow.h"

#include "kernelfuse/Dialect/Kernel/IR/Tensors.h"
#include "kernelfuse/IR/PostOrder.h"
#include "kernelfuse/IR/UsedValues.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelfuse::fusion {

/// Those of a region, and room for any number that stand for data.
static constexpr unsigned allDimensions = 1U << 30;
static constexpr unsigned allSymbols = 1U << 30;

bool isGivenInMemory(Value value) {
  return isa<TensorType>(value.getType()) &&
         ((isa<BlockArgument>(value) && isa<func::FuncOp>(value.getParentBlock()->getParentOp())) ||
          matchPattern(value, m_Constant()));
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

kernel::Placement Dataflow::getPlacement(Value value) {
  auto indexed = value.getDefiningOp<kernel::IndexedOpInterface>();
  return indexed ? indexed.getPlacement(shapes) : kernel::Placement();
}

void Dataflow::findRenames(Operation &op) {
  if (op.getNumResults() == 1 && getPlacement(op.getResult(0)).kind == kernel::Placement::Renames)
    renamed[op.getResult(0)] = resolve(op.getOperand(0));
  if (auto recur = dyn_cast<kernel::RecurOp>(op))
    for (Operation &inner : recur.getStep())
      findRenames(inner);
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
    : Indexing(shapes), shapes(shapes), context(program.getContext()) {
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
  findOrigins();
}

Exprs Dataflow::getIdentity(size_t rank) const {
  Exprs indices;
  for (size_t d = 0; d < rank; ++d)
    indices.push_back(getAffineDimExpr(d, context));
  return indices;
}

Element Dataflow::inDomain(Value value, ArrayRef<AffineExpr> indices, bool unchecked) const {
  return {value, AffineMap::get(allDimensions, allSymbols, indices, context), unchecked};
}

Element Dataflow::at(Value value, ArrayRef<AffineExpr> indices, bool unchecked) {
  value = resolve(value);
  Exprs sizes = getSizes(value), own(indices.take_back(sizes.size()));
  for (auto [index, size] : llvm::zip_equal(own, sizes))
    if (isUnit(size))
      index = getAffineConstantExpr(0, context);
  return {value, AffineMap::get(allDimensions, allSymbols, own, context),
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

bool Dataflow::isIndexedByData(const Element &element) const {
  return llvm::any_of(element.getIndices(),
                      [&](AffineExpr index) { return findData(index).has_value(); });
}

/// An output is what the step yields, and a slice is its input at this step.
Elements Dataflow::crossStep(kernel::RecurOp recur, const Element &element) {
  for (auto [output, yielded] : llvm::zip_equal(recur.getOutputs(), recur.getYielded()))
    if (output == element.value)
      return atSameIndices(yielded, element);
  Exprs indices = getIdentity(1);
  llvm::append_range(indices, element.getIndices());
  for (auto [slice, input] : llvm::zip_equal(recur.getSlices(), recur.getInputs()))
    if (slice == element.value)
      return {at(input, indices, element.unchecked)};
  return {};
}

Elements Dataflow::getInputs(Value value) {
  auto getWhole = [&](Value own) { return at(own, getIdentity(getSizes(own).size())); };
  auto recur = value.getDefiningOp<kernel::RecurOp>();
  if (!recur)
    return getSources(getWhole(value));
  SetVector<Value> read;
  recur->walk([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands())
      if (use.get().getParentBlock() == recur->getBlock() && kernel::readsElements(use))
        read.insert(use.get());
  });
  return llvm::map_to_vector<4>(read, getWhole);
}

Elements Dataflow::getSources(const Element &element) {
  Value value = element.value;
  Operation *op = value.getDefiningOp();
  if (auto recur = dyn_cast<kernel::RecurOp>(op ? op : value.getParentBlock()->getParentOp()))
    return crossStep(recur, element);
  if (!op) {
    kernel::MapOp map = getEnclosingMap(value);
    return map ? atSameIndices(map.getInputs()[cast<BlockArgument>(value).getArgNumber()], element)
               : Elements();
  }
  if (auto indexed = dyn_cast<kernel::IndexedOpInterface>(op))
    return indexed.getSources(*this, element);
  return shapes.getScalar(value) ? Elements()
                                 : atSameIndices(getUsedValues(op).getArrayRef(), element);
}

Elements Dataflow::getInputs(const Element &element) {
  if (!isShortReduction(element.value.getDefiningOp()))
    return getSources(element);
  kernel::Domain domain = element.value.getDefiningOp<kernel::CollectiveOpInterface>().getDomain(
      shapes, element.getResultNumber());
  llvm::sort(domain.axes);
  SmallVector<Exprs> terms{Exprs(element.getIndices())};
  for (int64_t axis : domain.axes)
    for (Exprs &term : std::exchange(terms, {}))
      for (int64_t index : llvm::seq(cast<AffineConstantExpr>(domain.sizes[axis]).getValue()))
        terms.emplace_back(term)[axis] = getAffineConstantExpr(index, context);
  Elements inputs;
  for (const Exprs &term : terms)
    inputs.append(getSources(inDomain(element.value, term, element.unchecked)));
  return inputs;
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
    // An element cannot be found before its index is.
    if (inputs.size() > 1 && llvm::any_of(inputs[1].getIndices(), [&](AffineExpr index) {
          std::optional<Element> data = findData(index);
          return data && data->getKey() == inputs.front().getKey();
        }))
      next.push_back(inputs.front());
    appendInTurn(next, inputs, stopsAt);
    return true;
  };
  visitPostOrder<Element>(roots, enter,
                          [&](const Element &element) { ordered.push_back(element); });
  return ordered;
}

} // namespace kernelfuse::fusion
