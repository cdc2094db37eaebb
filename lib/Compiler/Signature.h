// A program's operands and the sizes of its results, for callers whose own sizes are symbolic.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kernelfuse {

/// As JSON, in the form that docs/embedding.md gives. The program has been through
/// `expandPrograms`, and `described` is from `describeProgram`.
std::string writeSignature(mlir::func::FuncOp program, plan::ProgramOp described);

} // namespace kernelfuse
