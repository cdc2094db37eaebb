// kernel-approximate-math: flags the functions whose last digits a 16-bit result rounds away.

#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELAPPROXIMATEMATH
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::kernel {

/// So many ops may lie between a function and the rounding. Their errors add up.
static constexpr int mostSteps = 4;

static bool isFunction(Operation *op) {
  return isa<math::ErfOp, math::ExpOp, math::LogOp, math::Log1pOp, math::TanhOp>(op);
}

/// A quotient of f16 may be so near a tie that the error would show.
static bool isHiddenBy(Operation *op, Type narrow) {
  return isFunction(op) || (isa<arith::DivFOp>(op) && narrow.isBF16());
}

static void allowApproximation(Operation *op) {
  auto flagged = cast<arith::ArithFastMathInterface>(op);
  op->setAttr(
      flagged.getFastMathAttrName(),
      arith::FastMathFlagsAttr::get(op->getContext(), flagged.getFastMathFlagsAttr().getValue() |
                                                          arith::FastMathFlags::afn));
}

/// Whether the op's relative error is at most the sum of its operands'.
static bool keepsErrorsSmall(Operation *op) {
  auto isPositive = [](Value term) {
    APFloat constant(0.0);
    return term.getDefiningOp<math::ExpOp>() ||
           (matchPattern(term, m_ConstantFloat(&constant)) && !constant.isNegative());
  };
  return isa<arith::DivFOp, arith::MulFOp, arith::NegFOp>(op) ||
         (isa<arith::AddFOp>(op) && llvm::all_of(op->getOperands(), isPositive));
}

/// Gives the value from flagged copies of its ops. Its other users keep the originals, so they
/// change nothing here.
static Value approximate(Value value, Operation *rounding, int steps) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getBlock() != rounding->getBlock())
    return value;
  SmallVector<Value> operands(op->getOperands());
  if (steps > 0 && keepsErrorsSmall(op))
    for (Value &operand : operands)
      operand = approximate(operand, rounding, steps - 1);
  if (!isHiddenBy(op, rounding->getResult(0).getType()) && llvm::equal(operands, op->getOperands()))
    return value;
  Operation *copy = OpBuilder(rounding).clone(*op);
  copy->setOperands(operands);
  if (isFunction(op) || isa<arith::DivFOp>(op))
    allowApproximation(copy);
  return copy->getResult(0);
}

static void eraseIfUnused(Value value) {
  SetVector<Operation *> open;
  for (open.insert(value.getDefiningOp()); !open.empty();) {
    Operation *op = open.pop_back_val();
    if (!op || !op->use_empty() || !(isFunction(op) || keepsErrorsSmall(op)))
      continue;
    for (Value operand : op->getOperands())
      open.insert(operand.getDefiningOp());
    op->erase();
  }
}

void approximateMath(ModuleOp module) {
  SmallVector<arith::TruncFOp> roundings;
  module.walk([&](Operation *op) {
    Type type = op->getNumResults() == 1 ? op->getResult(0).getType() : Type();
    if (!isa_and_present<Float16Type, BFloat16Type>(type))
      return;
    if (isHiddenBy(op, type))
      allowApproximation(op);
    else if (auto rounding = dyn_cast<arith::TruncFOp>(op);
             rounding && rounding.getIn().getType().isF32())
      roundings.push_back(rounding);
  });
  for (arith::TruncFOp rounding : roundings) {
    Value exact = rounding.getIn();
    rounding.getInMutable().set(approximate(exact, rounding, mostSteps));
    eraseIfUnused(exact);
  }
}

namespace {
struct ApproximateMath : impl::KernelApproximateMathBase<ApproximateMath> {
  void runOnOperation() override { approximateMath(getOperation()); }
};
} // namespace

} // namespace kernelfuse::kernel
