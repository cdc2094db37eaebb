// Which of a program's regions must run before which.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"

namespace kernelfuse::plan {

/// For each region, the earlier ones that it must follow. A result counts as the same memory as the
/// argument that may alias it.
llvm::SmallVector<llvm::SmallVector<size_t>> findDependences(ProgramOp program,
                                                             llvm::ArrayRef<FusedOp> regions);

} // namespace kernelfuse::plan
