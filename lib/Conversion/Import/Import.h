// The steps of kernel-import-ops.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace kernelfuse::import {

/// The ops of the function that stand among tensors, in order: also those in its loops and its
/// derivatives, after the op that holds them.
llvm::SmallVector<mlir::Operation *> listAmongTensors(mlir::func::FuncOp function);

/// Leaves kernel ops, views and scf.for in place of StableHLO.
mlir::LogicalResult convertStableHlo(mlir::ModuleOp module);

/// Leaves kernel.recur in place of scf.for.
mlir::LogicalResult convertForLoops(mlir::func::FuncOp function);

/// Leaves no scalar that comes from data, but for results and what is asserted.
mlir::LogicalResult liftScalars(mlir::func::FuncOp function);

/// Leaves linalg, tensor, arith and math in place of TOSA.
mlir::LogicalResult lowerTosa(mlir::func::FuncOp function);

/// Rewrites those reshapes, insertions and lists of elements that the language's own views can say.
void rewriteTensorOps(mlir::func::FuncOp function);

/// Leaves kernel ops and views in place of linalg's structured ops.
mlir::LogicalResult convertLinalg(mlir::func::FuncOp function);

inline mlir::LogicalResult refuseOp(mlir::Operation *op,
                                    llvm::StringRef cause = "is not supported") {
  return op->emitOpError()
         << cause
         << "; Kernelfuse takes elementwise, broadcast, transpose and reduction "
            "ops, so compute this outside the program, or run --kernel-outline-programs";
}

} // namespace kernelfuse::import
