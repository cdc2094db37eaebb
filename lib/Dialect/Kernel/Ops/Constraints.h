// The constraints that several ops have. KernelOps.td lists those of each.
#pragma once

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"

namespace kernelfuse::kernel {

std::string describeShape(llvm::ArrayRef<int64_t> shape);

/// `taken` are the types that count, where those are not the operands' own.
mlir::FailureOr<llvm::SmallVector<int64_t>>
verifyBroadcast(mlir::Operation *op, mlir::ValueRange operands, mlir::TypeRange taken = {});
mlir::LogicalResult verifyResultShapes(mlir::Operation *op, mlir::ValueRange results,
                                       llvm::ArrayRef<int64_t> shape);
mlir::LogicalResult verifyTypes(mlir::Operation *op, llvm::StringRef what, mlir::TypeRange given,
                                mlir::TypeRange wanted, llvm::StringRef remedy = "");
mlir::LogicalResult verifyAxis(mlir::Operation *op, int64_t axis, size_t rank);

/// This comes before MLIR's own check of the block, which would not name the op that is missing.
mlir::LogicalResult verifyEndOfBody(mlir::Operation *op);
mlir::LogicalResult verifyBody(mlir::Operation *op, mlir::TypeRange takes, mlir::TypeRange yields);

/// The type of a tensor that is indexed along an axis, as far as it broadcasts.
mlir::Type withoutAxis(mlir::RankedTensorType type, int64_t axis);

} // namespace kernelfuse::kernel
