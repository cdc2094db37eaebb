// The components of a tensor along a small static dimension: its slices of size 1, each computed by
// copies of the ops that made the tensor.
#pragma once

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"

namespace kernelfuse::kernel {

/// A dimension of a tensor.
using Dimension = std::pair<mlir::Value, int64_t>;

class Components {
public:
  /// What would be copied to take some tensors apart.
  struct Cone {
    /// For each component, with the ops in bodies. It stops counting past a few hundred.
    int64_t operations = 0;
    /// Whether it holds a scan or reduction along another axis, and one that is apart already.
    bool hasCollective = false, hasUnrolled = false;
    /// Whether it ends where components are joined.
    bool hasJoin = false;
    bool hasScan = false;
    /// The most dimensions of a tensor in memory that has its components side by side.
    int64_t interleavedRank = 0;
  };
  Cone survey(llvm::ArrayRef<Dimension> dimensions) const;

  /// It keeps the rank. New ops go after those that they copy, and the old ones stay.
  mlir::Value get(Dimension dimension, int64_t index);

  /// The copies that are scans or reductions.
  llvm::DenseSet<mlir::Operation *> collectives;

private:
  mlir::Value copy(mlir::OpResult result, int64_t dimension, int64_t index);

  llvm::DenseMap<std::pair<Dimension, int64_t>, mlir::Value> made;
};

/// The operand's dimension that lines up with one of `rank`, unless it is broadcast there.
std::optional<Dimension> alignDimension(mlir::Value operand, int64_t dimension, int64_t rank);

} // namespace kernelfuse::kernel
