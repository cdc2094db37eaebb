// Describes a plan to the author of its program.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"

namespace kernelfuse {

std::string explainPlan(plan::ProgramOp program, const mlir::SymbolTable &symbols);

} // namespace kernelfuse
