// Turns a region so that it goes through memory forwards, and in the order of the addresses.
#pragma once

#include "Expectation.h"
#include "kernelfuse/Emit/Emitter.h"

namespace kernelfuse::plan {

/// Reverses each dimension along which all views are expected to go backwards.
void mirrorDimensions(FusedOp fused, Expectation &expected, Emitter &host);

/// The region's dimensions from the outermost in memory, if its views are expected to agree on
/// another order than it has, and that changes no result. Otherwise nothing.
llvm::SmallVector<int64_t> findMemoryOrder(FusedOp fused, Expectation &expected);

} // namespace kernelfuse::plan
