// Turns a position among several dimensions into an index along each.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/Emit/Emitter.h"

namespace kernelfuse::schedule {

/// The last dimension moves fastest. The first index is not bounded by its size.
Values splitPosition(Emitter &e, plan::FusedOp fused, Int position,
                     llvm::ArrayRef<int64_t> dimensions);

} // namespace kernelfuse::schedule
