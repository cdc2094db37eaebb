// Makes sums of conditions, as compaction has them, 32 bits wide, and finds what they append.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/Phases.h"
#include "kernelfuse/IR/DistinctFunctions.h"

namespace kernelfuse::plan {

/// Gives the condition under which the region is unchanged by that.
Int narrowCounts(FusedOp fused, const mlir::SymbolTable &symbols, DistinctFunctions &combiners,
                 Emitter &host);

} // namespace kernelfuse::plan
