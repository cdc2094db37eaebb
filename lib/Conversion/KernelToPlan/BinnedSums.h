// The regions around a loop whose blocks add their partial sums into bins.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/Emit/Emitter.h"

namespace kernelfuse::fusion {

/// Before the loop, one clears the bins. After it, another turns them into the partial sums.
void surroundBinnedSums(plan::FusedOp loop, Emitter &host);

} // namespace kernelfuse::fusion
