// Makes sums of conditions, as compaction has them, 32 bits wide, and finds what they append.

#include "Counts.h"

#include "Sums.h"
#include "kernelfuse/Dialect/Plan/IR/Grid.h"
#include "kernelfuse/Emit/Combining.h"

using namespace mlir;

namespace kernelfuse::plan {

/// Marks the scatters that put each element that a scan counts at that count. Gives the condition
/// that their strides are 1.
static Int markAppends(ScanOp scan, Value count, Value condition, Emitter &host) {
  Int guard = host.boolean(true);
  auto fused = cast<FusedOp>(scan->getParentOp());
  if (!scan.getExclusive() || fused.getSizes().size() > 1)
    return guard;
  for (ScatterOp scatter : fused.getOps<ScatterOp>()) {
    auto product = scatter.getOffset().getDefiningOp<arith::MulIOp>();
    bool hasStride = product && product.getLhs() == count &&
                     product.getRhs().getParentBlock() != fused.getBody();
    if ((!hasStride && scatter.getOffset() != count) || scatter.getCondition() != condition ||
        scatter.getCombiner() || !scatter.getRow().empty())
      continue;
    if (hasStride)
      guard = host(product.getRhs()).equals(1) & guard;
    scatter.getOffsetMutable().set(count);
    scatter.setAppends(true);
    scan.setCounts(true);
  }
  return guard;
}

Int narrowCounts(FusedOp fused, const SymbolTable &symbols, DistinctFunctions &combiners,
                 Emitter &host) {
  Phases phases(fused);
  Emitter e(fused.getLoc(), fused.getBody());
  // A scan and a reduction of one condition stay twins.
  DenseMap<Value, Value> words;
  Int guard = host.boolean(true);
  for (Operation *op : phases.getCollectives()) {
    auto collective = cast<CollectiveOpInterface>(op);
    auto widened = op->getOperand(0).getDefiningOp<arith::ExtUIOp>();
    if (op->getNumResults() > 1 || !widened || !widened.getIn().getType().isInteger(1) ||
        !widened.getType().isInteger(64) || phases.isPerLine(widened.getOut()) ||
        !llvm::all_of(collective.getFirst(), isConstantZero) ||
        !combinesBy<arith::AddIOp>(collective, symbols))
      continue;
    e.setInsertionPoint(op);
    Value &word = words[widened.getIn()];
    if (!word)
      word = e(widened.getIn()).toWidth(32);
    op->setOperand(0, word);
    if (op->getNumOperands() > 1)
      op->setOperand(1, e.i32(0));
    collective.setCombinerAttr(combiners.insert(createSum(op->getLoc(), e.getI32Type()), "count_"));
    op->getResult(0).setType(e.getI32Type());
    e.setInsertionPointAfter(op);
    Value wide = e(op->getResult(0)).toWidth(64);
    op->getResult(0).replaceAllUsesExcept(wide, wide.getDefiningOp());
    if (auto scan = dyn_cast<ScanOp>(op); scan && !phases.isReverse() && phases.size() == 1)
      guard = markAppends(scan, wide, widened.getIn(), host) & guard;
  }
  if (words.empty())
    return guard;
  eraseDeadOps(*fused.getBody());
  return (getExtent(fused, phases, host).length < int64_t{1} << 32) & guard;
}

} // namespace kernelfuse::plan
