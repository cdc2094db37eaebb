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
static constexpr int dividendRange = 78, divisorRange = 46;

Values lowerDivide(Emitter &e, block::DivideOp divide) {
  auto power = [&](int exponent) {
    return e.constant(e.getF32FloatAttr(std::ldexp(1.0F, exponent)));
  };
  auto compare = [&](Value x, arith::CmpFPredicate predicate, int exponent) {
    return e(arith::CmpFOp::create(e, predicate, math::AbsFOp::create(e, x), power(exponent)));
  };
  auto isBelow = [&](Value x, int exponent) { return compare(x, arith::CmpFPredicate::OLE, exponent); };
  auto isWithin = [&](Value x, int range) {
    return compare(x, arith::CmpFPredicate::OGE, -range) & isBelow(x, range);
  };
  auto getRemainder = [&](Value a, Value b, Value quotient) -> Value {
    return math::FmaOp::create(e, arith::NegFOp::create(e, b), quotient, a);
  };
  Int isSafe = e.boolean(true);
  Values quotients;
  for (auto [a, b] : llvm::zip_equal(divide.getDividends(), divide.getDivisors())) {
    Value rough = NVVM::RcpApproxFtzF32Op::create(e, e.getF32Type(), b);
    Value error = getRemainder(power(0), b, rough);
    Value inverse = math::FmaOp::create(e, rough, error, rough);
    if (matchPattern(a, m_OneFloat())) {
      // The hardware gives 0 or infinity outside the normal range, and then the error shows it.
      quotients.push_back(inverse);
      isSafe = isBelow(error, -1) & isSafe;
      continue;
    }
    Value guess = arith::MulFOp::create(e, a, inverse);
    quotients.push_back(math::FmaOp::create(e, inverse, getRemainder(a, b, guess), guess));
    isSafe = isWithin(a, dividendRange) & isWithin(b, divisorRange) & isSafe;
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
