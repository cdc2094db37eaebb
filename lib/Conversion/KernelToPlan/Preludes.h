// Finds long computations on single numbers that many kernels need, as a schedule of learning rates
// is. Each kernel would repeat another part of it, so none could be batched.
#pragma once

#include "Dataflow.h"

namespace kernelfuse::fusion {

struct Preludes {
  /// What the rest of the program takes from them. These are kept, and so computed once.
  llvm::DenseSet<mlir::Value> results;
  /// For each value that is in one or after one, how often a path to it enters or leaves one. So
  /// their own values have the odd stages.
  llvm::DenseMap<mlir::Value, unsigned> stages;

  bool contains(mlir::Value value) const { return stages.lookup(value) % 2 == 1; }
};

Preludes findPreludes(Dataflow &flow);

} // namespace kernelfuse::fusion
