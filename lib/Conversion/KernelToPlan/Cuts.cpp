// Chooses the values that are kept, rather than computed again wherever they are used.

#include "Cuts.h"

using namespace mlir;

namespace kernelfuse::fusion {

/// Reading this many tensors twice moves more bytes than storing one and reading it back.
static constexpr size_t expensiveReads = 4;
/// This also bounds the copies that chains of stencils make of a shared value.
static constexpr int64_t expensiveToRepeat = 256;

/// Index expressions grow with each view that they pass, and reshapes can double them.
static constexpr int64_t maxViewDepth = 24;

/// Whether the value lacks only a few elements of each line of its source.
static bool takesNearlyAll(Dataflow &flow, Value value) {
  Exprs own = flow.getSizes(value), its = flow.getSizes(flow.getInputs(value).front().value);
  return llvm::equal(own, its, [](AffineExpr part, AffineExpr whole) {
    return llvm::any_of(llvm::seq_inclusive<int64_t>(0, maxShift),
                        [&](int64_t cut) { return part + cut == whole; });
  });
}

/// Whether the value selects from its source so that less would be stored.
static bool isWorthSelecting(Dataflow &flow, Value value, const DenseMap<Value, int> &uses) {
  kernel::Placement placement = flow.getPlacement(value);
  if (!flow.thinsCollective(value))
    return false;
  Value source = flow.getInputs(value).front().value;
  return flow.getOrigin(source).joined.none() &&
         (placement.dropsDimension || (!placement.takesOneOrAll && uses.lookup(source) == 1));
}

/// Whether a map's argument stands for so many elements that one more small launch is no loss.
static bool isBroadcastWidely(Dataflow &flow, Value argument, Value source) {
  constexpr double leastElements = 1 << 20, leastCopies = 64;
  auto count = [&](Value value) {
    double elements = 1;
    for (AffineExpr size : flow.getSizes(value))
      if (auto known = dyn_cast<AffineConstantExpr>(size))
        elements *= static_cast<double>(known.getValue());
      else
        elements *= leastCopies;
    return elements;
  };
  return count(argument) >= std::max(leastElements, leastCopies * count(source));
}

Cuts chooseCuts(Dataflow &flow, ValueRange results, const Preludes &preludes) {
  Cuts cuts = preludes.results;
  DenseMap<Value, int> uses;
  DenseSet<Value> padded;
  for (Value result : results) {
    ++uses[flow.resolve(result)];
    if (Value value = flow.resolve(result);
        Dataflow::isComputed(value) && flow.getOrigin(value).joined.none())
      cuts.insert(value);
  }
  auto getInputValues = [&](Value value) {
    // A value that is read at two places counts twice.
    DenseSet<Element::Key> seen;
    Values inputs;
    for (const Element &input : flow.getInputs(value))
      if (seen.insert(input.getKey()).second)
        inputs.push_back(input.value);
    return inputs;
  };
  for (Value value : flow.getLiveValues()) {
    for (Value input : getInputValues(value))
      ++uses[input];
    // An index that is data may name an element any number of times.
    for (const Element &input : flow.getInputs(value)) {
      uses[input.value] += flow.isIndexedByData(input);
      if (input.unchecked && !flow.isIndexedByData(input))
        padded.insert(input.value);
    }
  }

  /// What computing a value again would take. Shared parts count once for each use.
  struct Cost {
    int64_t ops = 0, viewDepth = 0;
    llvm::SmallSetVector<Value, expensiveReads> reads;
    /// Whether its index must be divided.
    bool merges = false;
  };
  DenseSet<Value> fromCollectives;
  DenseMap<Value, Cost> costs;
  auto countDimensions = [&](Value value) {
    return llvm::count_if(flow.getSizes(value), std::not_fn(isUnit));
  };
  for (Value value : flow.getLiveValues()) {
    Cost cost{1, 0, {}};
    Operation *op = value.getDefiningOp();
    bool isTensor = isa<TensorType>(value.getType()) || Dataflow::isComputed(value);
    Values inputs = getInputValues(value);
    // Each element of a join of components needs one of them.
    if (flow.getOrigin(value).joined.any() &&
        flow.getPlacement(value).kind == kernel::Placement::Joins)
      inputs = {*llvm::max_element(inputs, [&](Value one, Value other) {
        return costs.lookup(one).ops < costs.lookup(other).ops;
      })};
    if (flow.isCollective(value) ||
        llvm::any_of(inputs, [&](Value input) { return fromCollectives.contains(input); }))
      fromCollectives.insert(value);
    // Keeping a mere weight would part a map from the collectives whose region it may join.
    auto partsMap = [&] {
      return !fromCollectives.contains(value) &&
             llvm::any_of(value.getParentBlock()->getParentOp()->getOperands(), [&](Value other) {
               return fromCollectives.contains(flow.resolve(other));
             });
    };
    // As with a number for each group of channels, which a norm applies to whole images.
    if (isa<BlockArgument>(value) && !inputs.empty() && costs[inputs.front()].merges &&
        isBroadcastWidely(flow, value, inputs.front()) && !partsMap()) {
      cuts.insert(inputs.front());
      costs[inputs.front()] = {};
      fromCollectives.erase(value);
    }
    for (Value input : inputs) {
      const Cost &before = costs[input];
      cost.merges |= before.merges ||
                     (flow.getPlacement(value).kind == kernel::Placement::Merges &&
                      countDimensions(input) > countDimensions(value) && !isGivenInMemory(input));
      cost.ops = std::min(cost.ops + before.ops, expensiveToRepeat);
      cost.viewDepth = std::max(cost.viewDepth, before.viewDepth);
      // What is broadcast comes from the cache.
      if (countDimensions(input) < countDimensions(value) && Dataflow::isComputed(value))
        continue;
      for (Value read : before.reads)
        if (cost.reads.size() < expensiveReads)
          cost.reads.insert(read);
    }
    if (auto indexed = dyn_cast_if_present<kernel::IndexedOpInterface>(op))
      cost.viewDepth += indexed.getIndexCost();
    if (flow.isShortReduction(op))
      cost.ops = expensiveToRepeat;
    bool isExpensive = isTensor && uses[value] > 1 &&
                       (cost.ops >= expensiveToRepeat || cost.reads.size() >= expensiveReads);
    isExpensive |= uses[value] > 1 && preludes.contains(value);
    // What is both cut and padded is a shift, which the collective's own region can make.
    auto isShift = [&] {
      Elements before = flow.getInputs(inputs.front());
      return takesNearlyAll(flow, value) &&
             (padded.contains(value) ||
              (!before.empty() && before.front().unchecked &&
               flow.getSizes(before.front().value) == flow.getSizes(value)));
    };
    bool selects = isWorthSelecting(flow, value, uses) && !isShift();
    if (flow.isCollective(value) || isExpensive || cost.viewDepth >= maxViewDepth || selects)
      cuts.insert(value);
    if (isGivenInMemory(value) || cuts.contains(value)) {
      cost = {};
      if (isTensor)
        cost.reads.insert(value);
    }
    costs[value] = std::move(cost);
  }
  return cuts;
}

} // namespace kernelfuse::fusion
