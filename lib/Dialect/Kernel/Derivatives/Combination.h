// What the derivatives of scans and reductions share.
#pragma once

#include "Differentiation.h"

namespace kernelfuse::kernel {

/// The share of `term` in the logarithm `total` of a sum of exponentials. That of -inf is 0.
Real getShare(Real term, Real total);

class Combination {
public:
  template <typename Op>
  Combination(Differentiation &d, Op op)
      : d(d), op(op), named(op.getCombiner()), inputs(op.getInputs()), init(op.getInit()) {}

  /// Takes a named combiner one operand at a time, and in the type in which it accumulates, and
  /// with totals that broadcast. Gives false if it is so already.
  bool differentiateOneByOne();

  /// Reports a derived state that is too wide.
  void requireWidth(size_t width);

  /// Emits one step.
  Values combine(mlir::ValueRange earlier, mlir::ValueRange later);

  /// Forward mode runs the op again, on pairs of a value and its tangent. `emit` makes that op from
  /// its inputs, its init and its body.
  void pushForwardPairs(
      bool needsInit,
      llvm::function_ref<Values(mlir::ValueRange, mlir::ValueRange, BodyBuilder)> emit);

  Differentiation &d;
  mlir::Operation *op;
  std::optional<Combiner> named;
  Values inputs, init;
};

} // namespace kernelfuse::kernel
