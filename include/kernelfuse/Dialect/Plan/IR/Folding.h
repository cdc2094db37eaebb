// Where each op of a region stands to the loop over its serial dimensions.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/Accesses.h"

#include "llvm/ADT/SetOperations.h"

namespace kernelfuse::plan {

class Folding {
public:
  /// `isFold` names the ops that combine along the dimensions.
  Folding(mlir::Block &body, llvm::ArrayRef<int64_t> dimensions,
          llvm::function_ref<bool(mlir::Operation *)> isFold = llvm::IsaPred<FoldOp>);

  /// Whether the op runs in each turn of the loop. A fold does, but its results are there after it.
  bool isInLoop(mlir::Operation *op) const { return inLoop.contains(op); }
  bool isAfterLoop(mlir::Operation *op) const { return afterLoop.contains(op); }
  /// Whether no op in the loop needs the results of a fold.
  bool isOneLoop() const { return llvm::set_intersection(inLoop, afterLoop).empty(); }

private:
  llvm::DenseSet<mlir::Operation *> inLoop, afterLoop;
};

/// Whether the lanes of one warp can hold so many components, as aligned vectors.
bool fitsLanes(int64_t components);

} // namespace kernelfuse::plan
