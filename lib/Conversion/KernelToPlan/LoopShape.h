// The dimensions of a loop. Each state, and each reduction in it, lies along some of them.
#pragma once

#include "Dataflow.h"
#include "kernelfuse/Dialect/Plan/IR/Loop.h"

namespace kernelfuse::fusion {

struct LoopShape {
  /// Nothing if that takes more dimensions than a region has.
  static std::optional<LoopShape> find(Dataflow &flow, kernel::RecurOp op, Exprs &sizes);

  mutable kernel::RecurOp op;
  /// The indices at which the loop holds each state and each result of a reduction. For the latter
  /// they are those of its domain.
  llvm::DenseMap<mlir::Value, Exprs> places;
  /// The dimensions that a block must hold whole, so far.
  plan::Dims whole = 0;
};

/// The dimension of the region that the index is, if it is just that.
inline std::optional<unsigned> getDimension(mlir::AffineExpr index) {
  auto dimension = llvm::dyn_cast<mlir::AffineDimExpr>(index);
  return dimension && dimension.getPosition() < maxRank ? std::optional(dimension.getPosition())
                                                        : std::nullopt;
}

} // namespace kernelfuse::fusion
