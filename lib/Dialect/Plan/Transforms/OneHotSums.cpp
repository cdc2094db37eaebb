// Computes the sums whose terms are all equal but one, as in the gradient of a cross entropy.

#include "Sums.h"
#include "kernelfuse/Dialect/Plan/IR/Phases.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelfuse::plan {

/// An iota is its index, times 1 and plus 0.
static bool isIndex(Value value) {
  if (auto sum = value.getDefiningOp<arith::AddIOp>(); sum && isConstantZero(sum.getRhs()))
    value = sum.getLhs();
  if (auto product = value.getDefiningOp<arith::MulIOp>();
      product && matchPattern(product.getRhs(), m_One()))
    value = product.getLhs();
  return value.getDefiningOp<IndexOp>();
}

/// What the op compares the index in the line with, if it does.
static Value findChosenIndex(Operation *op, const Phases &phases) {
  auto test = dyn_cast<arith::CmpIOp>(op);
  if (!test || test.getPredicate() != arith::CmpIPredicate::eq || phases.isPerLine(op))
    return nullptr;
  for (unsigned side : {0, 1})
    if (isIndex(test->getOperand(side)) && phases.isPerLine(test->getOperand(1 - side)))
      return test->getOperand(1 - side);
  return nullptr;
}

static bool fold(FusedOp fused, ReduceOp reduce) {
  Phases phases(fused);
  SetVector<Operation *> tests;
  Operations term = phases.getSlice({reduce.getInputs()[0].getDefiningOp()}, [&](Operation *op) {
    if (findChosenIndex(op, phases))
      tests.insert(op);
    return phases.isPerLine(op) || tests.contains(op);
  });
  // A narrower type could not hold the count.
  if (tests.size() != 1 || getBitWidth(reduce.getType(0)) < 32 ||
      llvm::any_of(term, [](Operation *op) { return isa<PlanDialect>(op->getDialect()); }))
    return false;
  Emitter e(reduce.getLoc(), fused.getBody());
  e.setInsertionPoint(reduce);
  auto getTerm = [&](bool isChosen) {
    IRMapping mapping;
    mapping.map(tests[0]->getResult(0), Value(e.boolean(isChosen)));
    for (Operation *op : term)
      e.clone(*op, mapping);
    return mapping.lookup(reduce.getInputs()[0]);
  };
  Int length = e(fused.getSizes()[fused.getAxes().front()]),
      hasChosen = e(findChosenIndex(tests[0], phases)).isBelow(length),
      others = length - hasChosen.toWidth(64);
  Value zero = reduce.getIdentity()[0], count = arith::SIToFPOp::create(e, zero.getType(), others);
  Value rest = e.select(others > 0, arith::MulFOp::create(e, count, getTerm(false)), zero),
        chosen = e.select(hasChosen, getTerm(true), zero);
  // A sum starts from its identity, so that of negative zeros is positive.
  reduce.replaceAllUsesWith(arith::AddFOp::create(e, arith::AddFOp::create(e, zero, rest), chosen));
  reduce.erase();
  return true;
}

void foldOneHotSums(FusedOp fused, const SymbolTable &symbols, Emitter &host) {
  if (fused.getAxes().size() > 1 || !fused.getSerial().empty() || fused.getOps<IndexOp>().empty())
    return;
  bool isChanged = false;
  for (ReduceOp reduce : llvm::to_vector(fused.getOps<ReduceOp>()))
    isChanged |= combinesBy<arith::AddFOp>(reduce, symbols) && fold(fused, reduce);
  if (!isChanged)
    return;
  eraseDeadOps(*fused.getBody());
  // What is left may not depend on the place in the line.
  Phases phases(fused);
  if (llvm::all_of(*fused.getBody(),
                   [&](Operation &op) { return phases.isPerLine(&op) && !isa<ReduceOp>(op); }))
    fused.getSizesMutable()[fused.getAxes().front()].set(host.i64(1));
}

} // namespace kernelfuse::plan
