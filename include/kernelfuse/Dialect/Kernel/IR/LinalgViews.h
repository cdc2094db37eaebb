// The two linalg views that programs may hold. Only Views.cpp includes linalg's large header.
#pragma once

#include "mlir/IR/Operation.h"

namespace kernelfuse::kernel {

/// For `linalg.transpose` and `linalg.broadcast`, whose operands are the source and then a tensor
/// of the result's shape: the result's dimension that each dimension of the source becomes.
std::optional<llvm::SmallVector<int64_t>> getPlacedDimensions(mlir::Operation *op);

} // namespace kernelfuse::kernel
