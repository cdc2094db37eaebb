// Checks that a module holds only what the language has.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace kernelfuse::kernel {

/// Checks the programs and all that they call. Gives the functions that hold more than scalar
/// code, which must be inlined.
mlir::FailureOr<llvm::DenseSet<mlir::Operation *>>
verifyLanguage(mlir::ModuleOp module, llvm::ArrayRef<mlir::func::FuncOp> programs);

/// Checks the ops of each step, once calls are inlined.
mlir::LogicalResult verifySteps(mlir::func::FuncOp program);

} // namespace kernelfuse::kernel
