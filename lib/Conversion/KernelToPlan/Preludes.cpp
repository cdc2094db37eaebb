// Finds long computations on single numbers that many kernels need.

#include "Preludes.h"

#include "llvm/ADT/IntEqClasses.h"

using namespace mlir;

namespace kernelfuse::fusion {

/// With fewer ops in a row, or fewer uses, repeating the work costs less than a launch.
static constexpr int64_t leastDepth = 32, leastUses = 8;

Preludes findPreludes(Dataflow &flow) {
  // The computed values of one element, and the connected parts that they form.
  llvm::MapVector<Value, int64_t> depths;
  SmallVector<Value> uses;
  llvm::IntEqClasses parts;
  auto getNumber = [&](Value value) { return depths.find(value) - depths.begin(); };
  for (Value value : flow.getLiveValues()) {
    Elements inputs = flow.getInputs(value);
    bool isSingle =
        !inputs.empty() && !flow.isCollective(value) && llvm::all_of(flow.getSizes(value), isUnit);
    if (isSingle) {
      depths[value] = 1;
      parts.grow(depths.size());
    }
    for (const Element &input : inputs) {
      if (!depths.contains(input.value))
        continue;
      if (!isSingle) {
        uses.push_back(input.value);
        continue;
      }
      depths[value] = std::max(depths.lookup(value), depths.lookup(input.value) + 1);
      parts.join(getNumber(value), getNumber(input.value));
    }
  }
  parts.compress();
  SmallVector<int64_t> deepest(parts.getNumClasses()), used(parts.getNumClasses());
  for (auto [number, entry] : llvm::enumerate(depths))
    deepest[parts[number]] = std::max(deepest[parts[number]], entry.second);
  for (Value value : uses)
    ++used[parts[getNumber(value)]];
  auto isInside = [&](Value value) {
    return depths.contains(value) && deepest[parts[getNumber(value)]] >= leastDepth &&
           used[parts[getNumber(value)]] >= leastUses;
  };

  Preludes preludes;
  preludes.results.insert_range(llvm::make_filter_range(uses, isInside));
  for (Value value : preludes.results.empty() ? ArrayRef<Value>() : flow.getLiveValues()) {
    unsigned stage = 0;
    for (const Element &input : flow.getInputs(value))
      stage = std::max(stage, preludes.stages.lookup(input.value));
    preludes.stages[value] = stage + ((stage % 2 == 1) != isInside(value));
  }
  return preludes;
}

} // namespace kernelfuse::fusion
