// Leaves only the scatters with a combiner that a GPU has atomics for.
#pragma once

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Emit/Emitter.h"

namespace kernelfuse::kernel {

/// Makes it work on i32 or i64. An atomic on a narrower integer would touch its neighbours, perhaps
/// outside the buffer. A float becomes an integer that is ordered alike, with NaN at the winning
/// end.
void widenScatter(Emitter &e, ScatterOp scatter);

} // namespace kernelfuse::kernel
