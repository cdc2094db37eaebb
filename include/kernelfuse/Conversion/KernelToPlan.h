// What a caller must know of a program, however it is run.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kernelfuse::fusion {

/// A normalized program's signature, checks and result sizes, with no steps. Null after an error.
mlir::OwningOpRef<plan::ProgramOp> describeProgram(mlir::func::FuncOp function);

} // namespace kernelfuse::fusion
