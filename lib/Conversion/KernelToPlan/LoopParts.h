// Makes the plan's loops from a region that is complete.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/Loop.h"

namespace kernelfuse::fusion {

/// Each part has only the dimensions that it needs. Fails if a block cannot hold what it must.
mlir::FailureOr<llvm::SmallVector<plan::FusedOp, 2>> separateLoops(plan::FusedOp fused,
                                                                   Emitter &host);

} // namespace kernelfuse::fusion
