// Lowers `block.divide`.
//
// ptxas refines the hardware's reciprocal into the exact quotient, and branches away where a step
// might leave the normal range. It does that for each division alone, so none overlap, and a
// divisor that they share is inverted each time. These are the same steps, under one test.

#include "Lowerings.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelfuse::nvvm {

/// Within these exponents, either way, the quotient is normal and the remainder is exact.
static constexpr int dividendRange = 78, divisorRange = 46, reciprocalRange = 124;

Values lowerDivide(Emitter &e, block::DivideOp divide) {
  auto power = [&](int exponent) {
    return e.constant(e.getF32FloatAttr(std::ldexp(1.0F, exponent)));
  };
  auto isWithin = [&](Value x, int range) {
    Value size = math::AbsFOp::create(e, x);
    return e(arith::CmpFOp::create(e, arith::CmpFPredicate::OGE, size, power(-range))) &
           e(arith::CmpFOp::create(e, arith::CmpFPredicate::OLE, size, power(range)));
  };
  // Improves `guess`, which is nearly a / b, given nearly 1 / b.
  auto refine = [&](Value guess, Value a, Value b, Value inverse) -> Value {
    Value remainder = math::FmaOp::create(e, arith::NegFOp::create(e, b), guess, a);
    return math::FmaOp::create(e, inverse, remainder, guess);
  };
  Int isSafe = e.boolean(true);
  Values quotients;
  for (auto [a, b] : llvm::zip_equal(divide.getDividends(), divide.getDivisors())) {
    Value rough = NVVM::RcpApproxFtzF32Op::create(e, e.getF32Type(), b);
    Value inverse = refine(rough, power(0), b, rough);
    bool isReciprocal = matchPattern(a, m_OneFloat());
    quotients.push_back(isReciprocal ? inverse
                                     : refine(arith::MulFOp::create(e, a, inverse), a, b, inverse));
    isSafe = (isReciprocal ? isWithin(b, reciprocalRange)
                           : isWithin(a, dividendRange) & isWithin(b, divisorRange)) &
             isSafe;
  }
  return e.ifElse(
      isSafe, [&] { return quotients; },
      [&] {
        Values exact;
        for (auto [a, b] : llvm::zip_equal(divide.getDividends(), divide.getDivisors()))
          exact.push_back(arith::DivFOp::create(e, a, b));
        return exact;
      });
}

} // namespace kernelfuse::nvvm
