// The steps of kernel-import-ops.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kernelfuse::import {

/// Leaves linalg, tensor, arith and math in place of TOSA.
mlir::LogicalResult lowerTosa(mlir::func::FuncOp function);

/// Rewrites those reshapes, insertions and lists of elements that the language's own views can say.
void rewriteTensorOps(mlir::func::FuncOp function);

/// Leaves kernel ops and views in place of linalg's structured ops.
mlir::LogicalResult convertLinalg(mlir::func::FuncOp function);

inline mlir::LogicalResult refuseOp(mlir::Operation *op,
                                    llvm::StringRef cause = "is not supported") {
  return op->emitOpError() << cause
                           << "; Kernelfuse takes elementwise, broadcast, transpose and reduction "
                              "ops, so compute this outside the program";
}

} // namespace kernelfuse::import
