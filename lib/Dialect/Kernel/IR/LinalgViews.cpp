// The two linalg views that programs may hold.

#include "kernelfuse/Dialect/Kernel/IR/LinalgViews.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

std::optional<SmallVector<int64_t>> kernelfuse::kernel::getPlacedDimensions(Operation *op) {
  if (auto transpose = dyn_cast<linalg::TransposeOp>(op))
    return invertPermutationVector(transpose.getPermutation());
  auto broadcast = dyn_cast<linalg::BroadcastOp>(op);
  if (!broadcast)
    return std::nullopt;
  SmallVector<int64_t> kept;
  for (int64_t d = 0; d < broadcast.getInit().getType().getRank(); ++d)
    if (!llvm::is_contained(broadcast.getDimensions(), d))
      kept.push_back(d);
  return kept;
}
