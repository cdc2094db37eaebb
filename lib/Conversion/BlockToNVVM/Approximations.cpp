// Lowers the functions that have the flag `afn` to the hardware's exp2, log2, root and reciprocal.
//
// Each keeps a relative error under 2^-13 over the whole range, with subnormals, infinities and
// NaN. The hardware's fastest forms take subnormals for 0, so operands are scaled around them.
// Only exp2 is the bare instruction, for loops that are bound by it.

#include "Lowerings.h"
#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;

namespace kernelfuse::nvvm {

namespace {
class Approximations {
public:
  explicit Approximations(Emitter &e) : e(e) {}

  Value exp2(Value x) { return call("llvm.nvvm.ex2.approx.ftz", x); }
  Value exp(Value x) {
    Value root = exp2(times(x, std::numbers::log2e / 2));
    return times(root, root);
  }
  Value expm1(Value x) {
    return e.select(isBelow(x, 0x1p-7), times(x, fma(x, number(0.5), number(1))),
                    plus(exp2(times(x, std::numbers::log2e)), -1));
  }
  Value sqrt(Value x) { return call("llvm.nvvm.sqrt.approx.f", x); }
  Value log(Value x) {
    return nearOne(arith::SubFOp::create(e, x, number(1)), call("llvm.nvvm.lg2.approx.f", x));
  }
  Value log1p(Value x) { return nearOne(x, call("llvm.nvvm.lg2.approx.ftz.f", plus(x, 1))); }
  Value tanh(Value x) {
    Value share = invert(plus(exp2(times(abs(x), 2 * std::numbers::log2e)), 1));
    return nearZero(x, 1, fma(share, number(-2), number(1)));
  }
  /// By a minimax polynomial for log2(erfc z) / z, which falls for ever. Near 1 the result is as
  /// good as f32 allows, as GELU takes it from 1.
  Value erf(Value x) {
    Value z = abs(x), sum = number(-4.785193232e-5);
    for (double coefficient : {4.663463042e-4, -1.558465883e-3, -6.584845833e-4, 2.814802527e-2,
                               -0.1484306902, -0.9184281230, -1.627907634})
      sum = fma(sum, z, number(coefficient));
    return nearZero(x, 2 * std::numbers::inv_sqrtpi,
                    arith::SubFOp::create(e, number(1), exp2(times(sum, z))));
  }
  Value divide(Value a, Value b);

private:
  Value number(double value) { return e.constant(e.getF32FloatAttr(static_cast<float>(value))); }
  Value times(Value a, Value b) { return e.createOrFold<arith::MulFOp>(a, b); }
  Value times(Value a, double b) { return times(a, number(b)); }
  Value plus(Value a, double b) { return arith::AddFOp::create(e, a, number(b)); }
  Value fma(Value a, Value b, Value c) { return math::FmaOp::create(e, a, b, c); }
  Value abs(Value x) { return math::AbsFOp::create(e, x); }
  Int isBelow(Value x, double limit) {
    return e(arith::CmpFOp::create(e, arith::CmpFPredicate::OLT, abs(x), number(limit)));
  }
  Value call(StringRef intrinsic, Value x) {
    return LLVM::CallIntrinsicOp::create(e, x.getType(), e.getStringAttr(intrinsic), x)
        .getResult(0);
  }
  Value invert(Value x) { return NVVM::RcpApproxFtzF32Op::create(e, x.getType(), x); }

  // The hardware's errors are absolute, so small results come from the start of a series.
  Value nearZero(Value x, double slope, Value size) {
    return e.select(isBelow(x, 0x1p-7), times(x, slope), math::CopySignOp::create(e, size, x));
  }
  Value nearOne(Value excess, Value log2) {
    return e.select(isBelow(excess, 0x1p-7), times(excess, fma(excess, number(-0.5), number(1))),
                    times(log2, std::numbers::ln2));
  }

  Emitter &e;
};
} // namespace

/// Whether it has the form of a sigmoid's divisor.
static bool isAtLeastOne(Value value) {
  auto sum = value.getDefiningOp<arith::AddFOp>();
  return sum &&
         llvm::any_of(sum->getOperands(), [](Value x) { return matchPattern(x, m_OneFloat()); }) &&
         llvm::any_of(sum->getOperands(), [](Value x) { return x.getDefiningOp<math::ExpOp>(); });
}

Value Approximations::divide(Value a, Value b) {
  APFloat known(0.0F);
  if (matchPattern(b, m_ConstantFloat(&known)) && std::isnormal(1 / known.convertToFloat()))
    return times(a, 1 / known.convertToDouble());
  if (isAtLeastOne(b))
    return times(times(a, 0.25), invert(times(b, 0.25)));
  Value scale = e.select(isBelow(b, 0x1p-126), number(0x1p24),
                         e.select(isBelow(b, 0x1p126), number(1), number(0.25)));
  return times(times(a, scale), invert(times(b, scale)));
}

bool isApproximate(Operation *op) {
  return isa<arith::DivFOp, math::ErfOp, math::ExpOp, math::Exp2Op, math::ExpM1Op, math::LogOp,
             math::Log1pOp, math::SqrtOp, math::TanhOp>(op) &&
         kernel::getAccumulatorType(op->getResult(0).getType()).isF32() &&
         bitEnumContainsAll(
             cast<arith::ArithFastMathInterface>(op).getFastMathFlagsAttr().getValue(),
             arith::FastMathFlags::afn);
}

Value approximate(Emitter &e, Operation *op) {
  Approximations fast(e);
  Values x = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return kernel::convertAccumulator(e, e.getLoc(), operand, e.getF32Type());
  });
  Value wide = llvm::TypeSwitch<Operation *, Value>(op)
                   .Case([&](arith::DivFOp) { return fast.divide(x[0], x[1]); })
                   .Case([&](math::ErfOp) { return fast.erf(x[0]); })
                   .Case([&](math::ExpOp) { return fast.exp(x[0]); })
                   .Case([&](math::Exp2Op) { return fast.exp2(x[0]); })
                   .Case([&](math::ExpM1Op) { return fast.expm1(x[0]); })
                   .Case([&](math::SqrtOp) { return fast.sqrt(x[0]); })
                   .Case([&](math::LogOp) { return fast.log(x[0]); })
                   .Case([&](math::Log1pOp) { return fast.log1p(x[0]); })
                   .Case([&](math::TanhOp) { return fast.tanh(x[0]); });
  return kernel::convertAccumulator(e, e.getLoc(), wide, op->getResult(0).getType());
}

} // namespace kernelfuse::nvvm
