// The derivatives of the scalar ops. At a kink, each follows PyTorch's function of the same
// meaning.

#include "Slopes.h"

#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <numbers>

using namespace mlir;
using namespace mlir::arith;
using namespace mlir::math;

namespace kernelfuse::kernel {

namespace {
/// Where a slope is wanted: the operands, the result, and which of the operands varies.
struct Point {
  Emitter &e;
  Real x, b, c, y;
  unsigned operand, result;
  bool splitsTies;

  Real other() const { return operand == 0 ? b : x; }
  Real own() const { return operand == 0 ? x : b; }
};

struct Slope {
  Slope() = default;
  Slope(Real factor) : factor(factor) {}
  Slope where(Int condition) const {
    Slope masked = *this;
    masked.holds = condition;
    return masked;
  }

  /// 1 if there is none.
  Real factor;
  /// Elsewhere the slope is 0.
  std::optional<Int> holds;
  bool divides = false;
  /// Whether it may underflow to 0 just where the operand's own slope overflows.
  bool mayVanish = false;
};
} // namespace

static const Slope one;

static Slope over(Real divisor) {
  Slope slope = divisor;
  slope.divides = true;
  return slope;
}

static Slope ofDivisor(const Point &p) {
  Slope slope = -(p.y / p.b);
  slope.mayVanish = true;
  return slope;
}

/// A NaN passes the whole slope to both.
static Slope ofExtreme(const Point &p, Int loses) {
  if (!p.splitsTies)
    return one.where(p.operand == 0 ? !(loses | p.x.equals(p.b) | p.b.isNan())
                                    : !(loses | p.x.isNan()) | p.b.isNan());
  return Slope(p.y.number(0.5).where(p.x.equals(p.b), p.y.number(1))).where(!loses);
}

static Slope ofNumber(const Point &p, Int firstWins) {
  return one.where((firstWins | p.b.isNan()) ^ p.operand);
}

static Slope ofClamp(const Point &p) {
  Int isLow = (p.x < p.b) | (p.c < p.b), isHigh = (p.x > p.c) & !isLow;
  return one.where(std::array{(p.x >= p.b) & (p.c >= p.x), isLow, isHigh}[p.operand]);
}

static Slope ofSign(Real x) { return Slope(x.number(1).call<CopySignOp>(x)).where(!x.equals(0)); }

static Slope ofBase(Real x, Real power) {
  return Slope(power * x.call<PowFOp>(power - 1)).where(!power.equals(0));
}

static Slope ofExponent(const Point &p) {
  return Slope(p.y * p.x.call<LogOp>()).where(!(p.x.equals(0) & (p.b >= p.b.number(0))));
}

/// Scaled, as the squares may leave the range.
static Slope ofAngle(const Point &p) {
  Real scale = p.x.call<AbsFOp>().call<MaximumFOp>(p.b.call<AbsFOp>());
  Real rise = p.x / scale, run = p.b / scale;
  return Slope((p.operand == 0 ? run : -rise) / (rise * rise + run * run) / scale)
      .where(!scale.equals(0));
}

static Real toReal(const Point &p, Value integer) {
  return {p.e, SIToFPOp::create(p.e, Value(p.x).getType(), Value(p.e.toBits(integer)))};
}

static Real bell(Real x) { return (-(x * x)).call<ExpOp>() * (2 * std::numbers::inv_sqrtpi); }

using Rule = Slope (*)(const Point &);
#define RULE(Op, slope)                                                                            \
  {Op::getOperationName(), []([[maybe_unused]] const Point &p) -> Slope { return slope; }}

// clang-format off
static const std::pair<StringRef, Rule> rules[] = {
  RULE(ExtFOp,     one),
  RULE(TruncFOp,   one),
  RULE(AddFOp,     one),
  RULE(SubFOp,     p.operand == 0 ? one : p.y.number(-1)),
  RULE(NegFOp,     p.y.number(-1)),
  RULE(MulFOp,     p.other()),
  RULE(FmaOp,      p.operand == 2 ? one : p.other()),
  RULE(DivFOp,     p.operand == 0 ? over(p.b) : ofDivisor(p)),
  RULE(RemFOp,     p.operand == 0 ? one : ((p.y - p.x) / p.b).call<RoundEvenOp>()),
  RULE(SelectOp,   one.where(p.e(p.x) ^ (p.operand == 2))),
  RULE(MaximumFOp, ofExtreme(p, p.own() < p.other())),
  RULE(MinimumFOp, ofExtreme(p, p.own() > p.other())),
  RULE(MaxNumFOp,  ofNumber(p, p.x >= p.b)),
  RULE(MinNumFOp,  ofNumber(p, p.b >= p.x)),
  RULE(ClampFOp,   ofClamp(p)),
  RULE(AbsFOp,     ofSign(p.x)),
  RULE(CopySignOp, p.operand == 0 ? Slope(p.y.number(1).call<CopySignOp>(p.x) * p.y.number(1).call<CopySignOp>(p.b)).where(!p.x.equals(0))
                                  : one.where(p.e.boolean(false))),
  RULE(SqrtOp,     over(p.y * 2)),
  RULE(RsqrtOp,    p.y * p.y * p.y * -0.5),
  RULE(CbrtOp,     over(p.y * p.y * 3)),
  RULE(PowFOp,     p.operand == 0 ? ofBase(p.x, p.b) : ofExponent(p)),
  RULE(FPowIOp,    ofBase(p.x, toReal(p, p.b))),
  RULE(ExpOp,      p.y),
  RULE(Exp2Op,     p.y * std::numbers::ln2),
  RULE(ExpM1Op,    p.x.call<ExpOp>()),
  RULE(LogOp,      over(p.x)),
  RULE(Log2Op,     over(p.x * std::numbers::ln2)),
  RULE(Log10Op,    over(p.x * std::numbers::ln10)),
  RULE(Log1pOp,    over(p.x + 1)),
  RULE(SinOp,      p.x.call<CosOp>()),
  RULE(CosOp,      -p.x.call<SinOp>()),
  RULE(SincosOp,   p.result == 0 ? p.x.call<CosOp>() : -p.x.call<SinOp>()),
  RULE(TanOp,      p.y * p.y + 1),
  RULE(AsinOp,     ((1 - p.x) * (p.x + 1)).call<RsqrtOp>()),
  RULE(AcosOp,     -((1 - p.x) * (p.x + 1)).call<RsqrtOp>()),
  RULE(AtanOp,     over(p.x * p.x + 1)),
  RULE(Atan2Op,    ofAngle(p)),
  RULE(SinhOp,     p.x.call<CoshOp>()),
  RULE(CoshOp,     p.x.call<SinhOp>()),
  RULE(TanhOp,     1 - p.y * p.y),
  RULE(AsinhOp,    (p.x * p.x + 1).call<RsqrtOp>()),
  RULE(AcoshOp,    ((p.x - 1) * (p.x + 1)).call<RsqrtOp>()),
  RULE(AtanhOp,    over((1 - p.x) * (p.x + 1))),
  RULE(ErfOp,      bell(p.x)),
  RULE(ErfcOp,     -bell(p.x)),
};
// clang-format on
#undef RULE

bool isFlat(Operation *op) {
  return isa<BitcastOp, CeilOp, FloorOp, RoundEvenOp, RoundOp, StopGradientOp, TruncOp>(op);
}

/// The test of the product leaves its own derivatives right where a factor merely happens to be 0.
static Value keepZeros(Emitter &e, Real product, Linear one, Linear other) {
  auto isFinite = [](Value factor) {
    APFloat constant(0.0);
    return matchPattern(factor, m_ConstantFloat(&constant)) && constant.isFiniteNonZero();
  };
  Int isZero = e.boolean(false);
  for (auto [own, its] : {std::pair(one, other), {other, one}})
    if (own.isMasked && !isFinite(its.value))
      isZero = Real(e, own.value).equals(0) | isZero;
  return isZero.getConstant() == 0 ? product : product.where(!(product.isNan() & isZero));
}

Linear add(Emitter &e, Linear one, Linear other) {
  if (!one || !other)
    return one ? one : other;
  return {Real(e, one.value) + Real(e, other.value), one.isMasked && other.isMasked};
}

Linear multiply(Emitter &e, Linear one, Linear other) {
  if (!one || !other)
    return {};
  APFloat constant(0.0);
  if (matchPattern(other.value, m_ConstantFloat(&constant)) && constant.isExactlyValue(-1))
    return one.with(-Real(e, one.value));
  return {keepZeros(e, Real(e, one.value) * Real(e, other.value), one, other),
          one.isMasked || other.isMasked};
}

Linear mask(Emitter &e, Linear linear, Int keeps) {
  if (!linear || keeps.getConstant())
    return keeps.getConstant() == 1 ? linear : Linear();
  return {Real(e, linear.value).where(keeps), /*isMasked=*/true};
}

/// An op on 16-bit floats is computed again in f32, so that its slope is not rounded twice.
static Point getPoint(Emitter &e, OpResult result, unsigned operand, bool splitsTies) {
  Operation *op = result.getOwner();
  Values x = llvm::map_to_vector(op->getOperands(), [&](Value own) {
    return convertAccumulator(e, e.getLoc(), own, getAccumulatorType(own.getType()));
  });
  Value y = result;
  if (Type wide = getAccumulatorType(y.getType()); wide != y.getType() && !isa<TruncFOp>(op)) {
    Operation *again = e.clone(*op);
    again->setOperands(x);
    for (Value each : again->getResults())
      each.setType(wide);
    y = again->getResult(result.getResultNumber());
  }
  x.resize(3);
  return {e,         {e, x[0]}, {e, x[1]}, {e, x[2]}, {e, y}, operand, result.getResultNumber(),
          splitsTies};
}

/// The slope of an approximate op divides approximately too. Its ops end at the insertion point.
static void passOnApproximation(Emitter &e, Operation *op, Operation *before) {
  auto flagged = dyn_cast<ArithFastMathInterface>(op);
  FastMathFlagsAttr flags = flagged ? flagged.getFastMathFlagsAttr() : nullptr;
  if (!flags || !bitEnumContainsAll(flags.getValue(), FastMathFlags::afn))
    return;
  for (Operation &made :
       llvm::make_range(before ? std::next(before->getIterator()) : e.getInsertionBlock()->begin(),
                        e.getInsertionPoint()))
    if (auto division = dyn_cast<DivFOp>(made))
      division.setFastmath(FastMathFlags::afn);
}

std::optional<Linear> applySlope(Emitter &e, OpResult result, unsigned operand, Linear linear,
                                 bool splitsTies) {
  const auto *rule = std::ranges::find(rules, result.getOwner()->getName().getStringRef(),
                                       &std::pair<StringRef, Rule>::first);
  if (rule == std::end(rules))
    return std::nullopt;
  Operation *before = e.getInsertionPoint() == e.getInsertionBlock()->begin()
                          ? nullptr
                          : &*std::prev(e.getInsertionPoint());
  Slope slope = rule->second(getPoint(e, result, operand, splitsTies));
  if (slope.divides)
    linear.value = keepZeros(e, Real(e, linear.value) / slope.factor, linear, {slope.factor});
  else if (Value(slope.factor))
    linear = multiply(e, linear, {slope.factor});
  linear.isMasked |= slope.mayVanish;
  passOnApproximation(e, result.getOwner(), before);
  return slope.holds ? mask(e, linear, *slope.holds) : linear;
}

} // namespace kernelfuse::kernel
