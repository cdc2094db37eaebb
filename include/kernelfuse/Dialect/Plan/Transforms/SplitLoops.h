// kernel-split-loops, for the pass that begins with it.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/IR/DistinctFunctions.h"

namespace kernelfuse::plan {

/// Gives each loop that has none its `form`. `chunk` is as the pass's option.
void splitLoops(ProgramOp program, int64_t chunk, mlir::SymbolTable &symbols,
                DistinctFunctions &combiners);

} // namespace kernelfuse::plan
