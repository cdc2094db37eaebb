// A small vocabulary for writing scalar IR.

#include "kernelfuse/Emit/Emitter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using Predicate = arith::CmpIPredicate;

namespace kernelfuse {

std::optional<int64_t> Int::getConstant() const {
  APInt constant;
  if (!matchPattern(value, m_ConstantInt(&constant)))
    return std::nullopt;
  return constant.getBitWidth() == 1 ? constant.getBoolValue() : constant.getSExtValue();
}

Int Int::toWidth(unsigned bits) const {
  unsigned from = value.getType().getIntOrFloatBitWidth();
  Type type = emitter->getIntegerType(bits);
  if (from == bits)
    return *this;
  return (*emitter)(from < bits ? emitter->createOrFold<arith::ExtUIOp>(type, value)
                                : emitter->createOrFold<arith::TruncIOp>(type, value));
}

Int Int::toSigned64() const {
  if (value.getType().isInteger(64))
    return *this;
  return (*emitter)(emitter->createOrFold<arith::ExtSIOp>(emitter->getI64Type(), value));
}

template <typename Op, auto... Predicate>
Int Int::apply(Operand other) const {
  Emitter &e = *emitter;
  Value right = other.value ? other.value : e.constant(value.getType(), other.constant);
  // Each instantiation has its own, so the address names the operation.
  static char operation = 0;
  std::tuple<const void *, Value, Value> key{&operation, value, right};
  if (Value known = e.made.lookup(key))
    return e(known);
  Value result = e.createOrFold<Op>(Predicate..., value, right);
  if (e.straightLine)
    e.made[key] = result;
  return e(result);
}

Int Int::operator+(Operand other) const { return apply<arith::AddIOp>(other); }
Int Int::operator-(Operand other) const { return apply<arith::SubIOp>(other); }
Int Int::operator*(Operand other) const { return apply<arith::MulIOp>(other); }
Int Int::operator/(Operand other) const { return apply<arith::DivUIOp>(other); }
Int Int::operator%(Operand other) const { return apply<arith::RemUIOp>(other); }
Int Int::operator&(Operand other) const { return apply<arith::AndIOp>(other); }
Int Int::operator|(Operand other) const { return apply<arith::OrIOp>(other); }
Int Int::operator^(Operand other) const { return apply<arith::XOrIOp>(other); }
Int Int::operator<<(Operand other) const { return apply<arith::ShLIOp>(other); }
Int Int::operator>>(Operand other) const { return apply<arith::ShRUIOp>(other); }
Int Int::floorDiv(Operand other) const { return apply<arith::FloorDivSIOp>(other); }
Int Int::choose(Int then, Int otherwise) const { return emitter->select(*this, then, otherwise); }
Int Int::min(Operand other) const { return apply<arith::MinSIOp>(other); }
Int Int::max(Operand other) const { return apply<arith::MaxSIOp>(other); }
Int Int::equals(Operand other) const { return apply<arith::CmpIOp, Predicate::eq>(other); }
Int Int::operator<(Operand other) const { return apply<arith::CmpIOp, Predicate::slt>(other); }
Int Int::operator<=(Operand other) const { return apply<arith::CmpIOp, Predicate::sle>(other); }
Int Int::operator>(Operand other) const { return apply<arith::CmpIOp, Predicate::sgt>(other); }
Int Int::operator>=(Operand other) const { return apply<arith::CmpIOp, Predicate::sge>(other); }
Int Int::isBelow(Operand limit) const { return apply<arith::CmpIOp, Predicate::ult>(limit); }

Emitter::Emitter(Location loc, Block *entry, bool straightLine)
    : ImplicitLocOpBuilder(loc, loc.getContext()), entry(entry), straightLine(straightLine) {
  setInsertionPointToEnd(entry);
}

Int Emitter::constant(TypedAttr value) {
  Value &known = constants[value];
  if (!known) {
    OpBuilder atStart(getContext());
    atStart.setInsertionPointToStart(entry);
    known = arith::ConstantOp::create(atStart, getUnknownLoc(), value);
  }
  return {*this, known};
}

Int Emitter::constant(Type type, int64_t value) {
  IntegerAttr scalar =
      getIntegerAttr(getElementTypeOrSelf(type), APInt(64, value).trunc(getBitWidth(type)));
  if (auto vector = dyn_cast<VectorType>(type))
    return constant(DenseElementsAttr::get(vector, scalar));
  return constant(scalar);
}

Values Emitter::zeros(TypeRange types) {
  Values values;
  for (Type type : types)
    values.push_back(constant(getZeroAttr(type)));
  return values;
}

Int Emitter::product(ValueRange factors) {
  Int result = i64(1);
  for (Value factor : factors)
    result = (*this)(factor)*result;
  return result;
}

Int Emitter::toBits(Value value) {
  Type type = value.getType();
  if (type.isIndex())
    return {*this, createOrFold<arith::IndexCastOp>(getI64Type(), value)};
  if (type.isInteger())
    return {*this, value};
  return {*this,
          createOrFold<arith::BitcastOp>(getIntegerType(type.getIntOrFloatBitWidth()), value)};
}

Value Emitter::fromBits(Int bits, Type type) {
  if (type.isIndex())
    return createOrFold<arith::IndexCastOp>(type, Value(bits));
  Value sized = bits.toWidth(type.getIntOrFloatBitWidth());
  return type.isInteger() ? sized : createOrFold<arith::BitcastOp>(type, sized);
}

Int Emitter::select(Int condition, Value then, Value otherwise) {
  if (std::optional<int64_t> known = condition.getConstant())
    return {*this, *known ? then : otherwise};
  return {*this, createOrFold<arith::SelectOp>(Value(condition), then, otherwise)};
}

Values Emitter::selectEach(Int condition, ValueRange then, ValueRange otherwise) {
  Values chosen;
  for (auto [one, other] : llvm::zip_equal(then, otherwise))
    chosen.push_back(select(condition, one, other));
  return chosen;
}

void Emitter::ifThen(Int condition, function_ref<void()> then) {
  if (std::optional<int64_t> known = condition.getConstant()) {
    if (*known)
      then();
    return;
  }
  auto branch = scf::IfOp::create(*this, Value(condition), /*withElseRegion=*/false);
  InsertionGuard guard(*this);
  setInsertionPoint(branch.thenYield());
  then();
}

Values Emitter::ifElse(Int condition, function_ref<Values()> then,
                       function_ref<Values()> otherwise) {
  if (std::optional<int64_t> known = condition.getConstant())
    return *known ? then() : otherwise();
  std::array<Region, 2> arms;
  for (auto [arm, fill] : llvm::zip(arms, std::array{then, otherwise})) {
    InsertionGuard guard(*this);
    createBlock(&arm);
    scf::YieldOp::create(*this, fill());
  }
  auto branch = scf::IfOp::create(*this, arms[0].front().back().getOperandTypes(), Value(condition),
                                  /*addThenBlock=*/false, /*addElseBlock=*/false);
  branch.getThenRegion().takeBody(arms[0]);
  branch.getElseRegion().takeBody(arms[1]);
  return branch.getResults();
}

Values Emitter::loop(Int from, Int to, int64_t step, ValueRange carried,
                     function_ref<Values(Int, ValueRange)> body) {
  Value stride = constant(Value(from).getType(), step);
  auto fill = [&](OpBuilder &inner, Location, Value index, ValueRange values) {
    InsertionGuard guard(*this);
    setInsertionPointToEnd(inner.getInsertionBlock());
    scf::YieldOp::create(*this, body({*this, index}, values));
  };
  return scf::ForOp::create(*this, Value(from), Value(to), stride, carried, fill).getResults();
}

Values Emitter::retry(ValueRange carried, function_ref<Int(ValueRange)> again,
                      function_ref<Values(ValueRange)> body) {
  auto test = [&](OpBuilder &inner, Location, ValueRange values) {
    InsertionGuard guard(*this);
    setInsertionPointToEnd(inner.getInsertionBlock());
    scf::ConditionOp::create(*this, Value(again(values)), values);
  };
  auto fill = [&](OpBuilder &inner, Location, ValueRange values) {
    InsertionGuard guard(*this);
    setInsertionPointToEnd(inner.getInsertionBlock());
    scf::YieldOp::create(*this, body(values));
  };
  return scf::WhileOp::create(*this, carried.getTypes(), carried, test, fill).getResults();
}

Values Emitter::combine(FlatSymbolRefAttr combiner, ValueRange earlier, ValueRange later) {
  Values both(earlier);
  llvm::append_range(both, later);
  return func::CallOp::create(*this, combiner, later.getTypes(), both).getResults();
}

} // namespace kernelfuse
