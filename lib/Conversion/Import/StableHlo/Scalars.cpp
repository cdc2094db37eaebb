// What each elementwise op of StableHLO and CHLO does to one element.

#include "Importer.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace mlir::arith;

namespace kernelfuse::import::hlo {

using Build = Value (*)(Emitter &, ValueRange);

template <typename Op>
static Value unary(Emitter &e, ValueRange x) {
  return Op::create(e, x[0]);
}

template <typename Op>
static Value binary(Emitter &e, ValueRange x) {
  return Op::create(e, x[0], x[1]);
}

static Value real(Emitter &e, Value like, double value) {
  return e.constant(FloatAttr::get(like.getType(), value));
}

static Int integer(Emitter &e, Value like, int64_t value) {
  return e.constant(like.getType(), value);
}

static Value logistic(Emitter &e, ValueRange x) {
  Value one = real(e, x[0], 1);
  return DivFOp::create(e, one,
                        AddFOp::create(e, one, math::ExpOp::create(e, NegFOp::create(e, x[0]))));
}

static Value signOfFloat(Emitter &e, ValueRange x) {
  return e.select(e(CmpFOp::create(e, CmpFPredicate::UEQ, x[0], real(e, x[0], 0))), x[0],
                  math::CopySignOp::create(e, real(e, x[0], 1), x[0]));
}

static Value signOfSigned(Emitter &e, ValueRange x) { return e(x[0]).min(1).max(-1); }
static Value signOfUnsigned(Emitter &e, ValueRange x) {
  return MinUIOp::create(e, x[0], integer(e, x[0], 1));
}
static Value negateInteger(Emitter &e, ValueRange x) { return integer(e, x[0], 0) - e(x[0]); }
static Value invert(Emitter &e, ValueRange x) { return e(x[0]) ^ -1; }
static Value same(Emitter &, ValueRange x) { return x[0]; }

template <typename Op>
static Value square(Emitter &e, ValueRange x) {
  return Op::create(e, x[0], x[0]);
}

/// As in XLA, a shift by the width or more moves all bits out.
template <typename Op>
static Value shift(Emitter &e, ValueRange x) {
  Int fits = e(x[1]).isBelow(getBitWidth(x[1].getType()));
  Value out =
      std::is_same_v<Op, ShRSIOp>
          ? Value(ShRSIOp::create(e, x[0], integer(e, x[0], getBitWidth(x[0].getType()) - 1)))
          : integer(e, x[0], 0);
  return e.select(fits, Op::create(e, x[0], x[1]), out);
}

/// As in XLA, x / 0 has all bits set, x % 0 is x, and the least integer over -1 is itself.
template <typename Op>
static Value divide(Emitter &e, ValueRange x) {
  constexpr bool isQuotient = llvm::is_one_of<Op, DivSIOp, DivUIOp>::value;
  Value result = Op::create(e, x[0], x[1]);
  if (llvm::is_one_of<Op, DivSIOp, RemSIOp>::value)
    result = e.select(e(x[1]).equals(-1), isQuotient ? negateInteger(e, x) : integer(e, x[0], 0),
                      result);
  return e.select(e(x[1]).equals(0), isQuotient ? Value(integer(e, x[0], -1)) : x[0], result);
}

template <typename Max, typename Min>
static Value clamp(Emitter &e, ValueRange x) {
  return Min::create(e, Max::create(e, x[1], x[0]), x[2]);
}

namespace {
/// A kind of element with no code is refused.
struct Rule {
  size_t operands;
  Build onFloats, onSigned = nullptr, onUnsigned = onSigned, onConditions = nullptr;
};
} // namespace

// clang-format off
static const llvm::StringMap<Rule> &getRules() {
  static const llvm::StringMap<Rule> rules{
    {"abs", {1, unary<math::AbsFOp>, unary<math::AbsIOp>, same}},
    {"acos", {1, unary<math::AcosOp>}},
    {"acosh", {1, unary<math::AcoshOp>}},
    {"add", {2, binary<AddFOp>, binary<AddIOp>, binary<AddIOp>, binary<OrIOp>}},
    {"and", {2, nullptr, binary<AndIOp>, binary<AndIOp>, binary<AndIOp>}},
    {"asin", {1, unary<math::AsinOp>}},
    {"asinh", {1, unary<math::AsinhOp>}},
    {"atan", {1, unary<math::AtanOp>}},
    {"atan2", {2, binary<math::Atan2Op>}},
    {"atanh", {1, unary<math::AtanhOp>}},
    {"cbrt", {1, unary<math::CbrtOp>}},
    {"ceil", {1, unary<math::CeilOp>}},
    {"clamp", {3, clamp<MaximumFOp, MinimumFOp>, clamp<MaxSIOp, MinSIOp>, clamp<MaxUIOp, MinUIOp>}},
    {"cosh", {1, unary<math::CoshOp>}},
    {"cosine", {1, unary<math::CosOp>}},
    {"count_leading_zeros", {1, nullptr, unary<math::CountLeadingZerosOp>}},
    {"divide", {2, binary<DivFOp>, divide<DivSIOp>, divide<DivUIOp>}},
    {"erf", {1, unary<math::ErfOp>}},
    {"erfc", {1, unary<math::ErfcOp>}},
    {"exponential", {1, unary<math::ExpOp>}},
    {"exponential_minus_one", {1, unary<math::ExpM1Op>}},
    {"floor", {1, unary<math::FloorOp>}},
    {"is_finite", {1, unary<math::IsFiniteOp>}},
    {"log", {1, unary<math::LogOp>}},
    {"log_plus_one", {1, unary<math::Log1pOp>}},
    {"logistic", {1, logistic}},
    {"maximum", {2, binary<MaximumFOp>, binary<MaxSIOp>, binary<MaxUIOp>, binary<OrIOp>}},
    {"minimum", {2, binary<MinimumFOp>, binary<MinSIOp>, binary<MinUIOp>, binary<AndIOp>}},
    {"multiply", {2, binary<MulFOp>, binary<MulIOp>, binary<MulIOp>, binary<AndIOp>}},
    {"negate", {1, unary<NegFOp>, negateInteger}},
    {"not", {1, nullptr, invert, invert, invert}},
    {"or", {2, nullptr, binary<OrIOp>, binary<OrIOp>, binary<OrIOp>}},
    {"popcnt", {1, nullptr, unary<math::CtPopOp>}},
    {"power", {2, binary<math::PowFOp>, binary<math::IPowIOp>, nullptr}},
    {"remainder", {2, binary<RemFOp>, divide<RemSIOp>, divide<RemUIOp>}},
    {"round_nearest_afz", {1, unary<math::RoundOp>}},
    {"round_nearest_even", {1, unary<math::RoundEvenOp>}},
    {"rsqrt", {1, unary<math::RsqrtOp>}},
    {"shift_left", {2, nullptr, shift<ShLIOp>}},
    {"shift_right_arithmetic", {2, nullptr, shift<ShRSIOp>}},
    {"shift_right_logical", {2, nullptr, shift<ShRUIOp>}},
    {"sign", {1, signOfFloat, signOfSigned, signOfUnsigned}},
    {"sine", {1, unary<math::SinOp>}},
    {"sinh", {1, unary<math::SinhOp>}},
    {"sqrt", {1, unary<math::SqrtOp>}},
    {"square", {1, square<MulFOp>, square<MulIOp>}},
    {"subtract", {2, binary<SubFOp>, binary<SubIOp>}},
    {"tan", {1, unary<math::TanOp>}},
    {"tanh", {1, unary<math::TanhOp>}},
    {"xor", {2, nullptr, binary<XOrIOp>, binary<XOrIOp>, binary<XOrIOp>}}};
  return rules;
}
// clang-format on

/// An integer whose signed order is the float's total order.
static Value toTotalOrder(Emitter &e, Value value) {
  Int bits = e.toBits(value);
  Int flip = e.constant(IntegerAttr::get(Value(bits).getType(),
                                         APInt::getSignedMaxValue(getBitWidth(value.getType()))));
  return e.select(bits < 0, bits ^ flip, bits);
}

static Value compare(Emitter &e, Operation *op, Value left, Value right, bool isUnsigned) {
  using F = CmpFPredicate;
  using I = CmpIPredicate;
  static const llvm::StringMap<std::tuple<F, I, I>> directions{
      {"EQ", {F::OEQ, I::eq, I::eq}},   {"NE", {F::UNE, I::ne, I::ne}},
      {"LT", {F::OLT, I::slt, I::ult}}, {"LE", {F::OLE, I::sle, I::ule}},
      {"GT", {F::OGT, I::sgt, I::ugt}}, {"GE", {F::OGE, I::sge, I::uge}}};
  auto found = directions.find(getCase(op, "comparison_direction"));
  if (found == directions.end())
    return {};
  auto [ofFloats, ofSigned, ofUnsigned] = found->second;
  if (!isa<FloatType>(left.getType()))
    return CmpIOp::create(e, isUnsigned || left.getType().isInteger(1) ? ofUnsigned : ofSigned,
                          left, right);
  if (getCase(op, "compare_type") == "TOTALORDER")
    return CmpIOp::create(e, ofSigned, toTotalOrder(e, left), toTotalOrder(e, right));
  return CmpFOp::create(e, ofFloats, left, right);
}

/// As in XLA, a float that is out of range gives the nearest integer, and NaN gives 0.
static Value toInteger(Emitter &e, Value x, Type type, bool isUnsigned) {
  unsigned bits = getBitWidth(type);
  x = getBitWidth(x.getType()) < 32 ? ExtFOp::create(e, e.getF32Type(), x) : x;
  double end = std::ldexp(1, static_cast<int>(bits) - !isUnsigned);
  auto choose = [&](CmpFPredicate test, Value other, const APInt &then, Value otherwise) -> Value {
    return e.select(e(CmpFOp::create(e, test, x, other)), e.constant(IntegerAttr::get(type, then)),
                    otherwise);
  };
  Value made = isUnsigned ? Value(FPToUIOp::create(e, type, x)) : FPToSIOp::create(e, type, x);
  made = choose(CmpFPredicate::OGE, real(e, x, end),
                isUnsigned ? APInt::getMaxValue(bits) : APInt::getSignedMaxValue(bits), made);
  made = choose(CmpFPredicate::OLE, real(e, x, isUnsigned ? 0 : -end),
                isUnsigned ? APInt::getZero(bits) : APInt::getSignedMinValue(bits), made);
  return choose(CmpFPredicate::UNO, x, APInt::getZero(bits), made);
}

static Value convert(Emitter &e, Value x, bool isUnsigned, Type to) {
  Type from = x.getType(), type = toSignless(to);
  isUnsigned |= from.isInteger(1);
  if (from == type)
    return x;
  if (type.isInteger(1))
    return isa<FloatType>(from) ? Value(CmpFOp::create(e, CmpFPredicate::UNE, x, real(e, x, 0)))
                                : !e(x).equals(0);
  if (!isa<FloatType>(from))
    return convertScalarToDtype(e, e.getLoc(), x, type, isUnsigned);
  if (!isa<FloatType>(type))
    return toInteger(e, x, type, to.isUnsignedInteger());
  if (getBitWidth(from) == getBitWidth(type))
    x = ExtFOp::create(e, e.getF32Type(), x);
  return convertScalarToDtype(e, e.getLoc(), x, type, /*isUnsignedCast=*/false);
}

Value emitScalar(Emitter &e, Operation *op, ValueRange x, bool isUnsigned) {
  StringRef name = getFunctionName(op);
  if (x.empty() || !llvm::all_equal(x.drop_front(name == "select").getTypes()))
    return {};
  Type type = x.front().getType(), result = getElementTypeOrSelf(op->getResult(0));
  if (name == "select" && x.size() == 3 && type.isInteger(1))
    return SelectOp::create(e, x[0], x[1], x[2]);
  if (name == "compare" && x.size() == 2)
    return compare(e, op, x[0], x[1], isUnsigned);
  if (name == "convert" && x.size() == 1)
    return convert(e, x[0], isUnsigned, result);
  if (name == "bitcast_convert" && x.size() == 1 && getBitWidth(type) == getBitWidth(result))
    return e.createOrFold<BitcastOp>(toSignless(result), x[0]);
  Rule rule = getRules().lookup(name);
  Build build = isa<FloatType>(type) ? rule.onFloats
                : type.isInteger(1)  ? rule.onConditions
                : isUnsigned         ? rule.onUnsigned
                                     : rule.onSigned;
  return build && x.size() == rule.operands ? build(e, x) : Value();
}

} // namespace kernelfuse::import::hlo
