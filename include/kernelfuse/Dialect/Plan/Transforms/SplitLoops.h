// kernel-split-loops, for the pass that begins with it.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/IR/DistinctFunctions.h"
#include "kernelfuse/Target/InstructionSet.h"

namespace kernelfuse::plan {

/// Gives each loop that has none its `form`. `chunk` is as the pass's option. For a `cpu`,
/// every `plan.share` is also resolved.
void splitLoops(ProgramOp program, int64_t chunk, mlir::SymbolTable &symbols,
                DistinctFunctions &combiners, const InstructionSet *cpu = nullptr);

} // namespace kernelfuse::plan
