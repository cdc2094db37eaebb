// Chooses the values that are kept, rather than computed again wherever they are used.

#include "Cuts.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace kernelfuse::fusion {

/// Reading this many tensors twice moves more bytes than storing one and reading it back.
static constexpr size_t dearReads = 4;
/// This also bounds the copies that chains of stencils make of a shared value.
static constexpr int64_t dearOps = 256;

/// Index expressions grow with each view that they pass, and reshapes can double them.
static constexpr int64_t maxViewDepth = 24;

static int64_t getViewDepth(Operation *op) {
  if (auto collapse = dyn_cast_if_present<tensor::CollapseShapeOp>(op)) {
    auto countSpread = [](TensorType type) {
      return type.getRank() - llvm::count(type.getShape(), 1);
    };
    return countSpread(collapse.getSrcType()) > countSpread(collapse.getType()) ? 6 : 0;
  }
  return isa_and_present<tensor::ExtractSliceOp, tensor::PadOp, tensor::ConcatOp>(op);
}

static bool isWorthStoring(Dataflow &flow, tensor::ExtractSliceOp slice, int sourceUses) {
  bool dropsDimension = false;
  for (auto [size, count, stride] : llvm::zip(flow.getSizes(slice.getSource()),
                                              slice.getStaticSizes(), slice.getStaticStrides())) {
    if (stride <= 0)
      return false;
    dropsDimension |= count == 1 && !isUnit(size);
  }
  return dropsDimension || sourceUses == 1;
}

Cuts chooseCuts(Dataflow &flow, ValueRange results) {
  Cuts cuts;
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
  for (Value value : flow.getLiveValues())
    for (Value input : getInputValues(value))
      ++uses[input];

  /// What computing a value again would take. Shared parts count once for each use.
  struct Cost {
    int64_t ops = 0, viewDepth = 0;
    llvm::SmallSetVector<Value, dearReads> reads;
  };
  DenseMap<Value, Cost> costs;
  for (Value value : flow.getLiveValues()) {
    Cost cost{1, 0, {}};
    Operation *op = value.getDefiningOp();
    bool afterCollective = isCollective(op), isTensor = !flow.getSizes(value).empty();
    for (Value input : getInputValues(value)) {
      afterCollective |= cuts.afterCollective.contains(input);
      const Cost &before = costs[input];
      cost.ops = std::min(cost.ops + before.ops, dearOps);
      cost.viewDepth = std::max(cost.viewDepth, before.viewDepth);
      for (Value read : before.reads)
        if (cost.reads.size() < dearReads)
          cost.reads.insert(read);
    }
    cost.viewDepth += getViewDepth(op);
    if (afterCollective)
      cuts.afterCollective.insert(value);
    auto slice = dyn_cast_if_present<tensor::ExtractSliceOp>(op);
    bool isDear =
        isTensor && uses[value] > 1 && (cost.ops >= dearOps || cost.reads.size() >= dearReads);
    if (isCollective(op) || isDear || cost.viewDepth >= maxViewDepth ||
        (slice && afterCollective &&
         isWorthStoring(flow, slice, uses[flow.resolve(slice.getSource())])))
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

Values chooseCutsToFit(Dataflow &flow, ArrayRef<Element> elements, int64_t maxViews,
                       function_ref<bool(Value)> isInMemory) {
  /// The views that an element needs, sorted, and the ops that no earlier element has claimed.
  struct Needs {
    std::shared_ptr<const std::vector<size_t>> views;
    int64_t ops = 0;
  };
  std::vector<Needs> needs(elements.size());
  DenseMap<Element::Key, size_t> positions;
  auto asLeaf = [](size_t position) {
    return Needs{std::make_shared<std::vector<size_t>>(1, position), 0};
  };
  auto merge = [&](ArrayRef<size_t> inputs) {
    Needs all{std::make_shared<std::vector<size_t>>(), 1};
    for (size_t input : inputs) {
      const auto &views = needs[input].views;
      all.ops += needs[input].ops;
      if (std::ranges::includes(*views, *all.views)) {
        all.views = views;
      } else if (!std::ranges::includes(*all.views, *views)) {
        auto both = std::make_shared<std::vector<size_t>>();
        std::ranges::set_union(*all.views, *views, std::back_inserter(*both));
        all.views = std::move(both);
      }
    }
    return all;
  };

  SetVector<size_t> cut;
  for (auto [position, element] : llvm::enumerate(elements)) {
    positions[element.getKey()] = position;
    bool isArgument = isa<BlockArgument>(element.value) && flow.getInputs(element).empty();
    if (isArgument || isInMemory(element.value)) {
      needs[position] = asLeaf(position);
      continue;
    }
    SmallVector<size_t> inputs;
    for (const Element &input : flow.getInputs(element))
      if (auto found = positions.find(input.getKey()); found != positions.end())
        inputs.push_back(found->second);
    // Cut the neediest input until the rest fits, or only single views are left.
    for (;;) {
      needs[position] = merge(inputs);
      bool tooWide = std::ssize(*needs[position].views) > maxViews;
      if (!tooWide && needs[position].ops <= maxOpsPerRegion / 2)
        break;
      auto weigh = [&](size_t input) {
        return tooWide ? std::ssize(*needs[input].views) : needs[input].ops;
      };
      size_t neediest = *std::ranges::max_element(inputs, {}, weigh);
      if (weigh(neediest) <= 1)
        break;
      cut.insert(neediest);
      needs[neediest] = asLeaf(neediest);
    }
    for (size_t input : inputs)
      needs[input].ops = 0;
  }
  auto ordered = llvm::to_vector(cut);
  llvm::sort(ordered);
  return llvm::map_to_vector(ordered, [&](size_t position) { return elements[position].value; });
}

} // namespace kernelfuse::fusion
