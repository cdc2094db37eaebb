// Lets the reductions of a region share one exchange between its threads.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/IR/DistinctFunctions.h"

namespace kernelfuse::plan {

/// Makes one reduction, with a wider state, of those that follow each other and are independent.
void joinReductions(FusedOp fused, DistinctFunctions &combiners);

} // namespace kernelfuse::plan
