// Finds the combiner in the body of a reducing linalg op.
#pragma once

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"

namespace kernelfuse::import {

/// Such a body is a step of a sequential loop: it takes accumulators and elements, and gives new
/// accumulators. It can run in parallel if that step is an associative function of the
/// accumulators and of one value for each, which depends on the elements alone.
class Fold {
public:
  static std::optional<Fold> recognize(mlir::Block &body, mlir::ValueRange accumulators);

  /// The body's own step.
  llvm::SmallVector<mlir::Value> step(mlir::OpBuilder &builder, mlir::ValueRange earlier,
                                      mlir::ValueRange later) const;
  /// The same, but for a NaN in `earlier` that `skipsNaN`.
  llvm::SmallVector<mlir::Value> combine(mlir::OpBuilder &builder, mlir::ValueRange earlier,
                                         mlir::ValueRange later) const;

  /// Where a named combiner does the same, but for the width in which it adds narrow floats.
  std::optional<kernel::Combiner> getName() const;

  /// For each accumulator, the body's value that it takes in.
  llvm::SmallVector<mlir::Value> elements;
  /// Set if the step passes over any element with NaN in this place. A state from such elements
  /// alone must then lose to every other, which the step does not see to.
  std::optional<size_t> skipsNaN;
  bool commutes = true;

private:
  bool findElements(mlir::Block &body);
  bool findSteps(mlir::Block &body);
  bool isPlain() const;
  bool proveSelection();
  /// Of constant states. Null where folding fails.
  llvm::SmallVector<mlir::Attribute> evaluate(llvm::ArrayRef<mlir::Attribute> earlier,
                                              llvm::ArrayRef<mlir::Attribute> later) const;

  llvm::SmallVector<mlir::Value> accumulators, yielded;
  /// The ops from the accumulators and the elements to what is yielded, in order.
  llvm::SmallVector<mlir::Operation *> steps;
};

} // namespace kernelfuse::import
