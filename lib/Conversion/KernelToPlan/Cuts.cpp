// Chooses the values that are kept, rather than computed again wherever they are used.

#include "Cuts.h"

using namespace mlir;

namespace kernelfuse::fusion {

/// Reading this many tensors twice moves more bytes than storing one and reading it back.
static constexpr size_t dearReads = 4;
/// This also bounds the copies that chains of stencils make of a shared value.
static constexpr int64_t dearToRepeat = 256;

/// Index expressions grow with each view that they pass, and reshapes can double them.
static constexpr int64_t maxViewDepth = 24;

/// Whether the value selects from its source so that less would be stored.
static bool isWorthSelecting(Dataflow &flow, Value value, const DenseMap<Value, int> &uses) {
  kernel::Placement placement = flow.getPlacement(value);
  if (placement.kind != kernel::Placement::Selects)
    return false;
  return placement.dropsDimension ||
         (!placement.takesOneOrAll && uses.lookup(flow.getInputs(value).front().value) == 1);
}

Cuts chooseCuts(Dataflow &flow, ValueRange results, const Preludes &preludes) {
  Cuts cuts{preludes.results, {}};
  DenseMap<Value, int> uses;
  for (Value result : results) {
    ++uses[flow.resolve(result)];
    if (Dataflow::isComputed(flow.resolve(result)))
      cuts.kept.insert(flow.resolve(result));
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
    for (const Element &input : flow.getInputs(value))
      uses[input.value] += flow.isIndexedByData(input);
  }

  /// What computing a value again would take. Shared parts count once for each use.
  struct Cost {
    int64_t ops = 0, viewDepth = 0;
    llvm::SmallSetVector<Value, dearReads> reads;
  };
  DenseMap<Value, Cost> costs;
  for (Value value : flow.getLiveValues()) {
    Cost cost{1, 0, {}};
    Operation *op = value.getDefiningOp();
    bool afterCollective = isCollective(op),
         isTensor = isa<TensorType>(value.getType()) || Dataflow::isComputed(value);
    for (Value input : getInputValues(value)) {
      afterCollective |= cuts.afterCollective.contains(input);
      const Cost &before = costs[input];
      cost.ops = std::min(cost.ops + before.ops, dearToRepeat);
      cost.viewDepth = std::max(cost.viewDepth, before.viewDepth);
      for (Value read : before.reads)
        if (cost.reads.size() < dearReads)
          cost.reads.insert(read);
    }
    if (auto indexed = dyn_cast_if_present<kernel::IndexedOpInterface>(op))
      cost.viewDepth += indexed.getIndexCost();
    if (afterCollective)
      cuts.afterCollective.insert(value);
    bool isDear =
        isTensor && uses[value] > 1 && (cost.ops >= dearToRepeat || cost.reads.size() >= dearReads);
    isDear |= uses[value] > 1 && preludes.contains(value);
    if (isCollective(op) || isDear || cost.viewDepth >= maxViewDepth ||
        (afterCollective && isWorthSelecting(flow, value, uses)))
      cuts.kept.insert(value);
    if (isGivenInMemory(value) || cuts.kept.contains(value)) {
      cost = {};
      if (isTensor)
        cost.reads.insert(value);
    }
    costs[value] = std::move(cost);
  }
  return cuts;
}

} // namespace kernelfuse::fusion
