// Describes a plan to the author of its program.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/Runtime/Operands.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kernelfuse {

std::string explainPlan(plan::ProgramOp program, const mlir::SymbolTable &symbols);
/// Only the launches of one call, with their sizes and what they store for one another.
std::string explainCall(plan::ProgramOp program, const mlir::SymbolTable &symbols,
                        std::span<const ChosenLaunch> launches);
/// What a backward program reads, and what it computes again.
std::string explainSplit(mlir::func::FuncOp program, mlir::func::FuncOp forward,
                         mlir::func::FuncOp backward);

} // namespace kernelfuse
