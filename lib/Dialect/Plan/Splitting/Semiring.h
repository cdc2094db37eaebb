// The arithmetic of a summary.
#pragma once

#include "kernelfuse/Emit/Emitter.h"

namespace kernelfuse::plan {

/// One value, or two f64 whose sum it is. With none, it is the semiring's zero.
using Number = llvm::SmallVector<mlir::Value, 2>;

struct Semiring {
  /// `Pairs` has twice the precision of f64. The last three multiply by adding.
  enum Kind : uint8_t { Integers, Floats, Pairs, Max, Min, LogSum };

  bool isRing() const { return kind <= Pairs; }
  size_t countValues() const { return kind == Pairs ? 2 : 1; }

  Number widen(Emitter &e, mlir::Value value) const;
  mlir::Value narrow(Emitter &e, const Number &number) const;
  Number getZero(Emitter &e) const;
  Number getOne(Emitter &e) const;
  Number add(Emitter &e, const Number &one, const Number &other) const;
  Number multiply(Emitter &e, const Number &one, const Number &other) const;
  Number negate(Emitter &e, const Number &number) const;
  /// The number whose product with this is one.
  Number invert(Emitter &e, mlir::Value value) const;
  Number select(Emitter &e, mlir::Value condition, const Number &then,
                const Number &otherwise) const;
  /// Whether they differ by far less than the states' type resolves, at the size of `others`.
  Int agree(Emitter &e, const Number &one, const Number &other,
            llvm::ArrayRef<Number> others) const;

  Kind kind;
  /// Of the states.
  mlir::Type type;
};

/// The operands, if the op is their sum in one of the semirings that are no rings.
std::optional<std::pair<mlir::Value, mlir::Value>> matchSum(mlir::Value value, Semiring::Kind kind);

} // namespace kernelfuse::plan
