// Chooses the values that are kept, rather than computed again wherever they are used.

#include "Cuts.h"

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace kernelfuse::fusion {

/// Reading this many tensors twice moves more bytes than storing one and reading it back.
static constexpr size_t dearReads = 4;
/// This also bounds the copies that chains of stencils make of a shared value.
static constexpr int64_t dearToRepeat = 256;

/// Index expressions grow with each view that they pass, and reshapes can double them.
static constexpr int64_t maxViewDepth = 24;

static int64_t getViewDepth(Operation *op) {
  if (auto collapse = dyn_cast_if_present<tensor::CollapseShapeOp>(op)) {
    auto countSpread = [](TensorType type) {
      return type.getRank() - llvm::count(type.getShape(), 1);
    };
    return countSpread(collapse.getSrcType()) > countSpread(collapse.getType()) ? 6 : 0;
  }
  return isa_and_present<tensor::ExtractSliceOp, tensor::PadOp, tensor::ConcatOp, kernel::GatherOp>(
      op);
}

static bool isWorthStoring(Dataflow &flow, tensor::ExtractSliceOp slice, int sourceUses) {
  bool dropsDimension = false, takesAll = true;
  for (auto [size, count, stride] : llvm::zip(flow.getSizes(slice.getSource()),
                                              slice.getMixedSizes(), slice.getStaticStrides())) {
    if (stride <= 0)
      return false;
    AffineExpr taken = flow.shapes.getExpr(count);
    dropsDimension |= isUnit(taken) && !isUnit(size);
    takesAll &= taken == size && stride == 1;
  }
  // Unrolling leaves such a slice where a component was picked.
  if (takesAll && llvm::all_of(slice.getMixedOffsets(), isZeroInteger))
    return false;
  return dropsDimension || sourceUses == 1;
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
    // A gather may take an element any number of times.
    if (auto gather = value.getDefiningOp<kernel::GatherOp>())
      ++uses[flow.resolve(gather.getSource())];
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
    cost.viewDepth += getViewDepth(op);
    if (afterCollective)
      cuts.afterCollective.insert(value);
    auto slice = dyn_cast_if_present<tensor::ExtractSliceOp>(op);
    bool isDear =
        isTensor && uses[value] > 1 && (cost.ops >= dearToRepeat || cost.reads.size() >= dearReads);
    isDear |= uses[value] > 1 && preludes.contains(value);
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

} // namespace kernelfuse::fusion
