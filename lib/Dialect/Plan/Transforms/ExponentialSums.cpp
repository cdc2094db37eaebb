// Finds a maximum and the sum of the exponentials below it in one sweep, as a cross entropy needs.

#include "Sums.h"
#include "kernelfuse/Dialect/Kernel/Transforms/ScaledSums.h"
#include "kernelfuse/Dialect/Plan/IR/Grid.h"
#include "kernelfuse/Emit/Combining.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace kernelfuse::plan {

void foldExponentialSums(FusedOp fused, const SymbolTable &symbols, DistinctFunctions &combiners) {
  Phases phases(fused);
  ArrayRef<Operation *> collectives = phases.getCollectives();
  if (collectives.size() != 2 || !fused.getSerial().empty() ||
      !llvm::all_of(collectives, llvm::IsaPred<ReduceOp>))
    return;
  auto top = cast<ReduceOp>(collectives[0]), sum = cast<ReduceOp>(collectives[1]);
  auto term = sum.getInputs()[0].getDefiningOp<math::ExpOp>();
  auto gap = term ? term.getOperand().getDefiningOp<arith::SubFOp>() : nullptr;
  auto needsSecondSweep = [&](Operation &op) {
    return &op != term && &op != gap && !phases.isPerLine(&op) && phases.getPhase(&op) > 0;
  };
  if (!gap || !combinesBy<arith::MaximumFOp>(top, symbols) ||
      !combinesBy<arith::AddFOp>(sum, symbols) || gap.getLhs() != top.getInputs()[0] ||
      gap.getRhs() != top.getResult(0) || llvm::any_of(*fused.getBody(), needsSecondSweep))
    return;

  Emitter e(top.getLoc(), fused.getBody());
  e.setInsertionPoint(top);
  Type type = gap.getType();
  auto number = [&](double value) -> Value { return e.constant(e.getFloatAttr(type, value)); };
  SmallVector<Type> state{type, type};
  FlatSymbolRefAttr combiner =
      combiners.insert(createCombiner(top.getLoc(), state, kernel::addScaledSums), "scaled_");
  auto both = ReduceOp::create(e, state, combiner.getValue(), Values{gap.getLhs(), number(0)},
                               Values{top.getIdentity()[0], number(-1)}, /*commutes=*/true);
  Value highest = both.getResult(0);
  // An infinite maximum makes one term a NaN.
  Value first = arith::AddFOp::create(e, number(1), arith::SubFOp::create(e, highest, highest));
  Value total = e.select(getExtent(fused, phases, e).length > 0,
                         arith::AddFOp::create(e, both.getResult(1), first), number(0));
  top.replaceAllUsesWith(ValueRange(highest));
  sum.replaceAllUsesWith(ValueRange(total));
  eraseDeadOps(*fused.getBody());
}

} // namespace kernelfuse::plan
