// kernel-contract-arithmetic: decides once where a multiplication and an addition become one.

#include "kernelfuse/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELCONTRACTARITHMETIC
#include "kernelfuse/Passes.h.inc"

/// Narrow floats keep every rounding, so they are left alone.
static void contract(Operation *sum) {
  Type type = sum->getResult(0).getType();
  if (!type.isF32() && !type.isF64())
    return;
  for (unsigned side : {0, 1}) {
    auto product = sum->getOperand(side).getDefiningOp<arith::MulFOp>();
    if (!product || !product->hasOneUse())
      continue;
    ImplicitLocOpBuilder b(sum->getLoc(), sum);
    Value factor = product.getLhs(), addend = sum->getOperand(1 - side);
    if (isa<arith::SubFOp>(sum)) {
      Value &subtracted = side == 0 ? addend : factor;
      subtracted = arith::NegFOp::create(b, subtracted);
    }
    sum->replaceAllUsesWith(math::FmaOp::create(b, factor, product.getRhs(), addend));
    sum->erase();
    product.erase();
    return;
  }
}

namespace {
struct ContractArithmetic : impl::KernelContractArithmeticBase<ContractArithmetic> {
  void runOnOperation() override {
    using Flags = arith::FastMathFlags;
    getOperation().walk([&](Operation *op) {
      if (auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
          flagged && flagged.getFastMathFlagsAttr()) {
        Flags kept = bitEnumClear(flagged.getFastMathFlagsAttr().getValue(),
                                  Flags::contract | Flags::reassoc);
        op->setAttr(flagged.getFastMathAttrName(),
                    arith::FastMathFlagsAttr::get(&getContext(), kept));
      }
      if (isa<arith::AddFOp, arith::SubFOp>(op))
        contract(op);
    });
  }
};
} // namespace

} // namespace kernelfuse
