// The arithmetic of a summary, and the ways in which a step may spell its sums.

#include "Semiring.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;

namespace kernelfuse::plan {

template <typename Op>
static Value apply(Emitter &e, auto... operands) {
  return e.createOrFold<Op>(Value(operands)...);
}

static Value getFloat(Emitter &e, double value) { return e.constant(e.getF64FloatAttr(value)); }

Number Semiring::widen(Emitter &e, Value value) const {
  if (kind == Integers)
    return {value};
  Number number{value.getType().isF64() ? value
                                        : e.createOrFold<arith::ExtFOp>(e.getF64Type(), value)};
  number.resize(countValues(), getFloat(e, 0));
  return number;
}

Value Semiring::narrow(Emitter &e, const Number &number) const {
  if (kind == Pairs)
    return apply<arith::AddFOp>(e, number[0], number[1]);
  return number[0].getType() == type ? number[0] : arith::TruncFOp::create(e, type, number[0]);
}

Number Semiring::getZero(Emitter &e) const {
  return widen(e, kind == Integers ? Value(e.constant(type, 0))
                                   : getFloat(e, isRing()      ? 0
                                                 : kind == Min ? HUGE_VAL
                                                               : -HUGE_VAL));
}

Number Semiring::getOne(Emitter &e) const {
  return widen(e, kind == Integers ? Value(e.constant(type, 1)) : getFloat(e, isRing() ? 1 : 0));
}

/// The rounded sum, and what it lacks.
static Number addExactly(Emitter &e, Value one, Value other) {
  Value sum = apply<arith::AddFOp>(e, one, other), taken = apply<arith::SubFOp>(e, sum, one);
  return {sum,
          apply<arith::AddFOp>(e, apply<arith::SubFOp>(e, one, apply<arith::SubFOp>(e, sum, taken)),
                               apply<arith::SubFOp>(e, other, taken))};
}

Number Semiring::add(Emitter &e, const Number &one, const Number &other) const {
  if (one.empty() || other.empty())
    return one.empty() ? other : one;
  switch (kind) {
  case Integers:
    return {e(one[0]) + e(other[0])};
  case Floats:
    return {e.createOrFold<arith::AddFOp>(one[0], other[0], arith::FastMathFlags::contract)};
  case Pairs: {
    Number sum = addExactly(e, one[0], other[0]);
    return addExactly(e, sum[0],
                      apply<arith::AddFOp>(e, sum[1], apply<arith::AddFOp>(e, one[1], other[1])));
  }
  case Max:
    return {apply<arith::MaximumFOp>(e, one[0], other[0])};
  case Min:
    return {apply<arith::MinimumFOp>(e, one[0], other[0])};
  case LogSum:
    break;
  }
  // Two equal infinities have no difference.
  Value gap =
      e.select(e(arith::CmpFOp::create(e, arith::CmpFPredicate::OEQ, one[0], other[0])),
               getFloat(e, 0), apply<math::AbsFOp>(e, apply<arith::SubFOp>(e, one[0], other[0])));
  return {apply<arith::AddFOp>(
      e, apply<arith::MaximumFOp>(e, one[0], other[0]),
      apply<math::Log1pOp>(e, apply<math::ExpOp>(e, apply<arith::NegFOp>(e, gap))))};
}

Number Semiring::multiply(Emitter &e, const Number &one, const Number &other) const {
  if (one.empty() || other.empty())
    return {};
  if (Number unit = getOne(e); one == unit || other == unit)
    return one == unit ? other : one;
  if (kind == Integers)
    return {e(one[0]) * e(other[0])};
  if (kind == Floats)
    return {e.createOrFold<arith::MulFOp>(one[0], other[0], arith::FastMathFlags::contract)};
  if (kind != Pairs)
    return {apply<arith::AddFOp>(e, one[0], other[0])};
  Value product = apply<arith::MulFOp>(e, one[0], other[0]);
  Value rest = apply<math::FmaOp>(e, one[0], other[0], apply<arith::NegFOp>(e, product));
  for (auto [high, low] : {std::pair{one[0], other[1]}, {other[0], one[1]}})
    rest = matchPattern(low, m_AnyZeroFloat()) ? rest : apply<math::FmaOp>(e, high, low, rest);
  return {product, rest};
}

Number Semiring::negate(Emitter &e, const Number &number) const {
  return llvm::map_to_vector<2>(number, [&](Value value) {
    return kind == Integers ? Value(e.constant(type, 0) - e(value))
                            : apply<arith::NegFOp>(e, value);
  });
}

Number Semiring::invert(Emitter &e, Value value) const {
  Number number = widen(e, value);
  if (!isRing())
    return negate(e, number);
  Value inverse = apply<arith::DivFOp>(e, getFloat(e, 1), number[0]);
  if (kind == Floats)
    return {inverse};
  return {inverse, apply<arith::MulFOp>(e, inverse,
                                        apply<math::FmaOp>(e, apply<arith::NegFOp>(e, inverse),
                                                           number[0], getFloat(e, 1)))};
}

Number Semiring::select(Emitter &e, Value condition, const Number &then,
                        const Number &otherwise) const {
  if (then == otherwise)
    return then;
  return Number(ValueRange(e.selectEach(e(condition), then.empty() ? getZero(e) : then,
                                        otherwise.empty() ? getZero(e) : otherwise)));
}

Int Semiring::agree(Emitter &e, const Number &one, const Number &other,
                    ArrayRef<Number> others) const {
  if (kind == Integers)
    return e.boolean(true);
  // Nothing cancels there, so only a NaN goes wrong.
  if (!isRing())
    return e(arith::CmpFOp::create(e, arith::CmpFPredicate::ORD, one[0], other[0]));
  const llvm::fltSemantics &semantics = cast<FloatType>(type).getFloatSemantics();
  Value size = getFloat(e, std::ldexp(1.0, APFloat::semanticsMinExponent(semantics)));
  for (const Number &number : others)
    size = apply<arith::AddFOp>(e, size, apply<math::AbsFOp>(e, number[0]));
  Value gap = apply<math::AbsFOp>(e, add(e, one, negate(e, other))[0]);
  Value scale =
      getFloat(e, std::ldexp(16.0, static_cast<int>(APFloat::semanticsPrecision(semantics))));
  return e(arith::CmpFOp::create(e, arith::CmpFPredicate::OLT, apply<arith::MulFOp>(e, gap, scale),
                                 size));
}

using Operands = std::optional<std::pair<Value, Value>>;

static bool isOf(Operands found, Value one, Value other) {
  return found == std::pair(one, other) || found == std::pair(other, one);
}

template <typename... Ops>
static Operands getOperands(Value value) {
  Operation *op = value ? value.getDefiningOp() : nullptr;
  return isa_and_present<Ops...>(op) ? Operands({op->getOperand(0), op->getOperand(1)})
                                     : std::nullopt;
}

template <typename Op>
static Value getOperand(Value value) {
  auto op = value ? value.getDefiningOp<Op>() : nullptr;
  return op ? op.getOperand() : nullptr;
}

static Operands matchExtreme(Value value, bool isMax) {
  if (Operands found = isMax ? getOperands<arith::MaximumFOp, arith::MaxNumFOp>(value)
                             : getOperands<arith::MinimumFOp, arith::MinNumFOp>(value))
    return found;
  auto select = value.getDefiningOp<arith::SelectOp>();
  auto test = select ? select.getCondition().getDefiningOp<arith::CmpFOp>() : nullptr;
  if (!test ||
      !isOf(getOperands<arith::CmpFOp>(test), select.getTrueValue(), select.getFalseValue()))
    return std::nullopt;
  using enum arith::CmpFPredicate;
  bool takesLeft = select.getTrueValue() == test.getLhs();
  return llvm::is_contained(takesLeft == isMax ? std::array{OGT, OGE, UGT, UGE}
                                               : std::array{OLT, OLE, ULT, ULE},
                            test.getPredicate())
             ? getOperands<arith::CmpFOp>(test)
             : std::nullopt;
}

/// Whether the value is the smaller less the larger.
static bool isGap(Value gap, Value one, Value other) {
  if (auto select = gap.getDefiningOp<arith::SelectOp>();
      select && matchPattern(select.getTrueValue(), m_AnyZeroFloat())) {
    Operands both = getOperands<arith::AndIOp>(select.getCondition());
    for (Value condition : both ? Values{both->first, both->second} : Values{select.getCondition()})
      if (auto test = condition.getDefiningOp<arith::CmpFOp>();
          test && test.getPredicate() == arith::CmpFPredicate::OEQ &&
          isOf(getOperands<arith::CmpFOp>(test), one, other))
        gap = select.getFalseValue();
  }
  Operands ends = getOperands<arith::SubFOp>(gap);
  return ends ? isOf(matchExtreme(ends->first, false), one, other) &&
                    isOf(matchExtreme(ends->second, true), one, other)
              : isOf(getOperands<arith::SubFOp>(
                         getOperand<math::AbsFOp>(getOperand<arith::NegFOp>(gap))),
                     one, other);
}

Operands matchSum(Value value, Semiring::Kind kind) {
  if (kind != Semiring::LogSum)
    return matchExtreme(value, kind == Semiring::Max);
  if (Operands terms = getOperands<arith::AddFOp>(getOperand<math::LogOp>(value)))
    if (Value one = getOperand<math::ExpOp>(terms->first),
        other = getOperand<math::ExpOp>(terms->second);
        one && other)
      return std::pair(one, other);
  if (Operands terms = getOperands<arith::AddFOp>(value))
    for (auto [high, rest] : {*terms, std::pair(terms->second, terms->first)}) {
      Operands found = matchExtreme(high, true);
      Value gap = getOperand<math::ExpOp>(getOperand<math::Log1pOp>(rest));
      if (found && gap && isGap(gap, found->first, found->second))
        return found;
    }
  return std::nullopt;
}

} // namespace kernelfuse::plan
