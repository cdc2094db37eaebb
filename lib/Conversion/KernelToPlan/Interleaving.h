// What a finished region needs for the components of small static dimensions.
#pragma once

#include "Region.h"

namespace kernelfuse::fusion {

/// Marks the accesses that go to the components at the end of one tensor, so that a packed variant
/// can make them together.
void markInterleavedAccesses(Region &region);

} // namespace kernelfuse::fusion
