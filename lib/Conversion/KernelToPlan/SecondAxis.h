// Regions whose collectives work along two sets of axes. One set makes up the lines, and the other
// becomes a serial loop, whose reductions are folds.
#pragma once

#include "Region.h"
#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/Target/RegionLimits.h"

namespace kernelfuse::fusion {

/// Whether the region can run with its serial dimensions, and gains by it.
bool suitsSerialLoop(const Region &region, const RegionLimits &limits);

/// Gives `fused`, which has the region's body, its folds and its serial dimensions. Where blocks
/// must share the loop, they store partial results, and a second region combines those.
llvm::SmallVector<plan::FusedOp, 2> createSerialLoop(plan::FusedOp fused, const Region &region,
                                                     const RegionLimits &limits, Emitter &host);

} // namespace kernelfuse::fusion
