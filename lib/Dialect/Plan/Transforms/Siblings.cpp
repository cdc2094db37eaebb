// Lets the reductions of a region share one exchange between its threads.

#include "Siblings.h"

#include "kernelfuse/Dialect/Plan/IR/Folding.h"
#include "kernelfuse/Dialect/Plan/IR/Phases.h"
#include "kernelfuse/Emit/Combining.h"
#include "kernelfuse/Emit/Words.h"

using namespace mlir;

namespace kernelfuse::plan {

/// A wider state would spill where warps synchronize.
static constexpr int mostWords = 4;

/// The ops from `first` on that `second` needs, if they can all come before it.
static std::optional<Operations> findOpsToHoist(FusedOp fused, ReduceOp first, ReduceOp second) {
  Folding folding(*fused.getBody(), fused.getSerial());
  if (!first.getCommutes() || !second.getCommutes() ||
      countWords(first.getResultTypes()) + countWords(second.getResultTypes()) > mostWords ||
      folding.isInLoop(first) != folding.isInLoop(second) ||
      folding.isAfterLoop(first) != folding.isAfterLoop(second))
    return std::nullopt;
  Operations needed =
      Phases(fused).getSlice({second}, [&](Operation *op) { return op->isBeforeInBlock(first); });
  needed.pop_back();
  if (llvm::any_of(needed, llvm::IsaPred<CollectiveOpInterface, FoldOp>))
    return std::nullopt;
  return needed;
}

static ReduceOp join(ReduceOp first, ReduceOp second, DistinctFunctions &combiners) {
  auto both = [](ValueRange one, ValueRange other) {
    Values all(one);
    llvm::append_range(all, other);
    return all;
  };
  Values results = both(first.getOutputs(), second.getOutputs());
  size_t count = first.getNumResults();
  SmallVector<Type> state(ValueRange(results).getTypes());
  func::FuncOp combiner =
      createCombiner(first.getLoc(), state, [&](Emitter &e, ValueRange earlier, ValueRange later) {
        Values front =
            e.combine(first.getCombinerAttr(), earlier.take_front(count), later.take_front(count));
        return both(front, e.combine(second.getCombinerAttr(), earlier.drop_front(count),
                                     later.drop_front(count)));
      });
  OpBuilder builder(first);
  auto joined = ReduceOp::create(
      builder, first.getLoc(), state, combiners.insert(combiner, "joined_").getValue(),
      both(first.getInputs(), second.getInputs()), both(first.getIdentity(), second.getIdentity()),
      /*commutes=*/true);
  for (auto [own, its] : llvm::zip_equal(results, joined.getOutputs()))
    own.replaceAllUsesWith(its);
  first.erase();
  second.erase();
  return joined;
}

void joinReductions(FusedOp fused, DistinctFunctions &combiners) {
  // A reduction may be the total of a scan, and then it needs no exchange.
  if (!fused.getOps<ScanOp>().empty())
    return;
  ReduceOp last;
  for (ReduceOp next : llvm::to_vector(fused.getOps<ReduceOp>())) {
    std::optional<Operations> needed = last ? findOpsToHoist(fused, last, next) : std::nullopt;
    for (Operation *op : needed.value_or(Operations()))
      op->moveBefore(last);
    last = needed ? join(last, next, combiners) : next;
  }
}

} // namespace kernelfuse::plan
