// Makes sums of conditions, as compaction has them, 32 bits wide.

#include "Counts.h"

using namespace mlir;

namespace kernelfuse::plan {

static bool isSum(func::FuncOp combiner) {
  auto sum = dyn_cast<arith::AddIOp>(combiner.front().front());
  return sum && isa<func::ReturnOp>(sum->getNextNode()) &&
         sum->getNextNode()->getOperand(0) == sum && sum.getLhs() != sum.getRhs();
}

static func::FuncOp createNarrowSum(Location loc) {
  Type word = IntegerType::get(loc.getContext(), 32);
  auto sum =
      func::FuncOp::create(loc, "count", FunctionType::get(loc.getContext(), {word, word}, word));
  sum.setPrivate();
  Emitter e(loc, sum.addEntryBlock());
  func::ReturnOp::create(e, Value(e(sum.getArgument(0)) + e(sum.getArgument(1))));
  return sum;
}

Int narrowCounts(FusedOp fused, const SymbolTable &symbols, DistinctFunctions &combiners,
                 Emitter &host) {
  Phases phases(fused);
  Emitter e(fused.getLoc(), fused.getBody());
  // A scan and a reduction of one condition stay twins.
  DenseMap<Value, Value> words;
  for (Operation *op : phases.getCollectives()) {
    auto widened = op->getOperand(0).getDefiningOp<arith::ExtUIOp>();
    if (op->getNumResults() > 1 || !widened || !widened.getIn().getType().isInteger(1) ||
        !widened.getType().isInteger(64) || phases.isPerLine(widened.getOut()) ||
        !llvm::all_of(op->getOperands().drop_front(), isConstantZero) ||
        !isSum(symbols.lookup<func::FuncOp>(
            op->getAttrOfType<FlatSymbolRefAttr>("combiner").getAttr())))
      continue;
    e.setInsertionPoint(op);
    Value &word = words[widened.getIn()];
    if (!word)
      word = e(widened.getIn()).toWidth(32);
    op->setOperand(0, word);
    if (op->getNumOperands() > 1)
      op->setOperand(1, e.i32(0));
    op->setAttr("combiner", combiners.insert(createNarrowSum(op->getLoc()), "count_"));
    op->getResult(0).setType(e.getI32Type());
    e.setInsertionPointAfter(op);
    Value wide = e(op->getResult(0)).toWidth(64);
    op->getResult(0).replaceAllUsesExcept(wide, wide.getDefiningOp());
  }
  if (words.empty())
    return host.boolean(true);
  eraseDeadOps(*fused.getBody());
  return getExtent(fused, phases, host).length < int64_t{1} << 32;
}

} // namespace kernelfuse::plan
