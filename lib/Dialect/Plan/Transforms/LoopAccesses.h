// Along which dimension each view of a loop is contiguous, and how wide its vectors are.
#pragma once

#include "Expectation.h"
#include "kernelfuse/Dialect/Plan/IR/Loop.h"

namespace kernelfuse::plan {

/// Gives each view the access that its expected strides allow.
void expectAccesses(const Loop &loop, Expectation &expected);
void dropVectors(FusedOp fused);

// Each of these changes the region, and gives the condition under which that is right.

/// Takes the first of the largest arguments, or all, to be transposed between steps and lines.
Int assumeTurned(FusedOp fused, bool turnsAll, Expectation &expected, Emitter &host);
/// That its vectors are whole and aligned.
Int assumeVectors(FusedOp fused, Emitter &host);

} // namespace kernelfuse::plan
