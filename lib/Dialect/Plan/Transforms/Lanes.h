// Maps a region's serial dimension to lanes and registers instead of a loop.
#pragma once

#include "Expectation.h"
#include "kernelfuse/Emit/Emitter.h"

namespace kernelfuse::plan {

/// Where a scan's components are expected to lie side by side in memory, makes them the region's
/// last dimension, so that each is a line of its own. Otherwise gives false, and changes nothing.
bool moveTurnsToLanes(FusedOp fused, Expectation &expected, Emitter &host);

} // namespace kernelfuse::plan
