// Gives each access of a region its mode and its width.
#pragma once

#include "Expectation.h"
#include "kernelfuse/Dialect/Plan/IR/Phases.h"

namespace kernelfuse::plan {

/// Chooses the modes for a tile, in a region whose strides have been assumed as far as they will
/// be. Gives the condition under which those modes are right. Without an expectation, every
/// contiguous view is taken to be aligned.
Int chooseModes(FusedOp fused, const Phases &phases, Tile tile, Expectation *expected,
                Emitter &host);

} // namespace kernelfuse::plan
