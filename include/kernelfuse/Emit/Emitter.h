// A small vocabulary for writing scalar IR, so that code generation reads like the code it makes.
#pragma once

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

namespace kernelfuse {

/// Of a scalar, or of a vector's elements.
inline unsigned getBitWidth(mlir::Type type) {
  mlir::Type scalar = getElementTypeOrSelf(type);
  return scalar.isIndex() ? 64 : scalar.getIntOrFloatBitWidth();
}

class Emitter;
using Values = llvm::SmallVector<mlir::Value>;

/// An integer or a condition of the generated code. Operations fold where they can. Comparisons
/// are signed; division is of values that are not negative.
class Int {
public:
  Int() = default;
  Int(Emitter &emitter, mlir::Value value) : emitter(&emitter), value(value) {}

  operator mlir::Value() const { return value; }
  std::optional<int64_t> getConstant() const;
  /// Truncates, or extends with zeros.
  Int toWidth(unsigned bits) const;
  /// Extends to 64 bits with its sign.
  Int toSigned64() const;

  /// The right-hand side of an operation: another value, or a constant of the left one's type.
  struct Operand {
    Operand(Int other) : value(other) {}
    Operand(int64_t constant) : constant(constant) {}
    mlir::Value value;
    int64_t constant = 0;
  };

  Int operator+(Operand other) const;
  Int operator-(Operand other) const;
  Int operator*(Operand other) const;
  Int operator/(Operand other) const;
  Int operator%(Operand other) const;
  Int operator&(Operand other) const;
  Int operator|(Operand other) const;
  Int operator^(Operand other) const;
  Int operator<<(Operand other) const;
  Int operator>>(Operand other) const;
  Int operator!() const { return *this ^ 1; }
  /// Of a condition.
  Int choose(Int then, Int otherwise) const;
  Int min(Operand other) const;
  Int max(Operand other) const;
  /// Of a value that may be negative, by one that is not.
  Int floorDiv(Operand other) const;
  Int ceilDiv(int64_t divisor) const { return (*this + (divisor - 1)) / divisor; }

  Int equals(Operand other) const;
  Int operator<(Operand other) const;
  Int operator<=(Operand other) const;
  Int operator>(Operand other) const;
  Int operator>=(Operand other) const;
  /// Whether `0 <= *this < limit`.
  Int isBelow(Operand limit) const;

private:
  template <typename Op, auto... Predicate>
  Int apply(Operand other) const;

  Emitter *emitter = nullptr;
  mlir::Value value;
};

class Emitter : public mlir::ImplicitLocOpBuilder {
public:
  /// Inserts at the end of `entry`, and keeps constants at its start. If all code will be
  /// `straightLine` and in order, equal operations on Ints are made once.
  Emitter(mlir::Location loc, mlir::Block *entry, bool straightLine = false);
  Emitter(const Emitter &) = delete;
  Emitter &operator=(const Emitter &) = delete;

  Int operator()(mlir::Value value) { return {*this, value}; }
  Int constant(mlir::TypedAttr value);
  /// Of an integer type, or of a vector of one.
  Int constant(mlir::Type type, int64_t value);
  Int boolean(bool value) { return constant(getI1Type(), value); }
  Int i32(int64_t value) { return constant(getI32Type(), value); }
  Int i64(int64_t value) { return constant(getI64Type(), value); }
  Values zeros(mlir::TypeRange types);
  Int product(mlir::ValueRange factors);

  /// Between a scalar of any type and the integer with the same bits.
  Int toBits(mlir::Value value);
  mlir::Value fromBits(Int bits, mlir::Type type);

  Int select(Int condition, mlir::Value then, mlir::Value otherwise);
  Values selectEach(Int condition, mlir::ValueRange then, mlir::ValueRange otherwise);

  void ifThen(Int condition, llvm::function_ref<void()> then);
  Values ifElse(Int condition, llvm::function_ref<Values()> then,
                llvm::function_ref<Values()> otherwise);

  /// `for (i = from; i < to; i += step) carried = body(i, carried)`.
  Values loop(Int from, Int to, int64_t step, mlir::ValueRange carried,
              llvm::function_ref<Values(Int, mlir::ValueRange)> body);

  /// `while (again(carried)) carried = body(carried)`.
  Values retry(mlir::ValueRange carried, llvm::function_ref<Int(mlir::ValueRange)> again,
               llvm::function_ref<Values(mlir::ValueRange)> body);

  /// Calls a combiner.
  Values combine(mlir::FlatSymbolRefAttr combiner, mlir::ValueRange earlier,
                 mlir::ValueRange later);

private:
  friend class Int;
  mlir::Block *entry;
  bool straightLine;
  llvm::DenseMap<mlir::Attribute, mlir::Value> constants;
  llvm::DenseMap<std::tuple<const void *, mlir::Value, mlir::Value>, mlir::Value> made;
};

} // namespace kernelfuse
