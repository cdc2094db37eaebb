// Translates a `plan.program` into the tables that the runtime follows.
#pragma once

#include "kernelfuse/Artifact/Artifact_generated.h"
#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"

namespace kernelfuse {

/// The program's variants must have been chosen. Null on failure.
std::unique_ptr<format::PlanT> translatePlan(plan::ProgramOp program);

} // namespace kernelfuse
