// Lowers `block.divide`.
//
// ptxas refines the hardware's reciprocal into the exact quotient, and calls a function where a
// step might leave the normal range. It does that for each division alone, so none overlap, a
// divisor that they share is inverted each time, and the call costs registers. These are the same
// steps, under one test and with no call.

#include "Lowerings.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using Predicate = arith::CmpFPredicate;

namespace kernelfuse::nvvm {

/// Within these exponents, either way, the quotient is normal and the remainder is exact.
static constexpr int dividendRange = 78, divisorRange = 46;

static Value getPower(Emitter &e, Value like, int exponent) {
  return e.constant(e.getFloatAttr(like.getType(), std::ldexp(1.0, exponent)));
}

static Int compareSize(Emitter &e, Value x, Predicate predicate, Value limit) {
  return e(arith::CmpFOp::create(e, predicate, math::AbsFOp::create(e, x), limit));
}

static Int isZeroOrNan(Emitter &e, Value x) {
  return compareSize(e, x, Predicate::UEQ, e.zeros(x.getType()).front());
}

static Value getRemainder(Emitter &e, Value a, Value b, Value quotient) {
  return math::FmaOp::create(e, arith::NegFOp::create(e, b), quotient, a);
}

/// From nearly a / b and nearly 1 / b, a quotient with twice the right digits.
static Value refine(Emitter &e, Value a, Value b, Value guess, Value inverse) {
  return math::FmaOp::create(e, inverse, getRemainder(e, a, b, guess), guess);
}

/// For any operands. They are normal in f64, and no quotient is so near a tie that rounding twice
/// could tell.
static Value divideWidely(Emitter &e, Value dividend, Value divisor) {
  Value a = arith::ExtFOp::create(e, e.getF64Type(), dividend),
        b = arith::ExtFOp::create(e, e.getF64Type(), divisor);
  Value rough = LLVM::CallIntrinsicOp::create(e, e.getF64Type(),
                                              e.getStringAttr("llvm.nvvm.rcp.approx.ftz.d"), b)
                    .getResult(0);
  Value inverse = refine(e, getPower(e, b, 0), b, rough, rough);
  Value quotient = refine(e, a, b, arith::MulFOp::create(e, a, inverse), inverse);
  // Zeros and infinities need no refining, and would not survive it.
  return arith::TruncFOp::create(
      e, e.getF32Type(),
      e.select(isZeroOrNan(e, quotient), arith::MulFOp::create(e, a, rough), quotient));
}

Values lowerDivide(Emitter &e, block::DivideOp divide) {
  auto isAtMost = [&](Value x, int exponent) {
    return compareSize(e, x, Predicate::OLE, getPower(e, x, exponent));
  };
  auto isAtLeast = [&](Value x, int exponent) {
    return compareSize(e, x, Predicate::OGE, getPower(e, x, exponent));
  };
  auto pairs = llvm::zip_equal(divide.getDividends(), divide.getDivisors());
  Int isSafe = e.boolean(true);
  Values quotients;
  for (auto [a, b] : pairs) {
    Value one = getPower(e, b, 0), rough = NVVM::RcpApproxFtzF32Op::create(e, e.getF32Type(), b);
    Value inverse = refine(e, one, b, rough, rough);
    if (matchPattern(a, m_OneFloat())) {
      // The hardware gives 0 or infinity outside the normal range, and then the remainder shows it.
      quotients.push_back(inverse);
      isSafe = isAtMost(getRemainder(e, one, b, rough), -1) & isSafe;
      continue;
    }
    // Zeros are common, as after a mask. They need only keep their sign.
    Value guess = arith::MulFOp::create(e, a, inverse);
    quotients.push_back(math::CopySignOp::create(e, refine(e, a, b, guess, inverse), guess));
    isSafe = (isAtLeast(a, -dividendRange) | isZeroOrNan(e, a)) & isAtMost(a, dividendRange) &
             isAtLeast(b, -divisorRange) & isAtMost(b, divisorRange) & isSafe;
  }
  return e.ifElse(
      isSafe, [&] { return quotients; },
      [&] {
        Values exact;
        for (auto [a, b] : pairs)
          exact.push_back(divideWidely(e, a, b));
        return exact;
      });
}

} // namespace kernelfuse::nvvm
