// Floats of the generated code, so that a derivative reads as its formula.
#pragma once

#include "kernelfuse/Emit/Emitter.h"

namespace kernelfuse::kernel {

class Real {
public:
  Real() = default;
  Real(Emitter &e, mlir::Value value) : e(&e), value(value) {}

  operator mlir::Value() const { return value; }
  /// A constant of the same type.
  Real number(double constant) const {
    return {*e, e->constant(e->getFloatAttr(value.getType(), constant))};
  }
  /// For functions, which upstream would fold as the host's library rounds.
  template <typename Op, typename... Others>
  Real call(Others... others) const {
    return {*e, Op::create(*e, value, mlir::Value(others)...)};
  }
  /// This where the condition holds.
  Real where(Int condition, Real otherwise) const {
    return {*e, e->select(condition, value, otherwise)};
  }
  Real where(Int condition) const { return where(condition, number(0)); }

  Real operator-() const { return {*e, e->createOrFold<mlir::arith::NegFOp>(value)}; }
  Real operator+(Real other) const { return apply<mlir::arith::AddFOp>(other); }
  Real operator-(Real other) const { return apply<mlir::arith::SubFOp>(other); }
  Real operator*(Real other) const { return apply<mlir::arith::MulFOp>(other); }
  Real operator/(Real other) const { return apply<mlir::arith::DivFOp>(other); }
  Real operator+(double other) const { return *this + number(other); }
  Real operator-(double other) const { return *this - number(other); }
  Real operator*(double other) const { return *this * number(other); }
  friend Real operator-(double one, Real other) { return other.number(one) - other; }

  // Each is false for a NaN.
  Int operator<(Real other) const { return compare(Predicate::OLT, other); }
  Int operator>(Real other) const { return compare(Predicate::OGT, other); }
  Int operator>=(Real other) const { return compare(Predicate::OGE, other); }
  Int equals(Real other) const { return compare(Predicate::OEQ, other); }
  Int equals(double other) const { return equals(number(other)); }
  Int isNan() const { return compare(Predicate::UNO, *this); }

private:
  using Predicate = mlir::arith::CmpFPredicate;
  template <typename Op>
  Real apply(Real other) const {
    return {*e, e->createOrFold<Op>(value, other.value)};
  }
  Int compare(Predicate predicate, Real other) const {
    return (*e)(e->createOrFold<mlir::arith::CmpFOp>(predicate, value, other.value));
  }

  Emitter *e = nullptr;
  mlir::Value value;
};

/// A tangent or a cotangent, in f32 or f64. With no value, it is zero everywhere.
struct Linear {
  mlir::Value value;
  /// Whether its zeros may stand for a path that was not taken, on which anything may be infinite.
  bool isMasked = false;

  explicit operator bool() const { return static_cast<bool>(value); }
  Linear with(mlir::Value other) const { return {other, isMasked}; }
};
using Linears = llvm::SmallVector<Linear, 4>;

// On scalars.
Linear add(Emitter &e, Linear one, Linear other);
/// A masked zero times anything is zero.
Linear multiply(Emitter &e, Linear one, Linear other);
Linear mask(Emitter &e, Linear linear, Int keeps);

} // namespace kernelfuse::kernel
