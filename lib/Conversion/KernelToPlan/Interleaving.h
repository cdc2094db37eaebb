// What a finished region needs for the components of small static dimensions.
#pragma once

#include "Region.h"

namespace kernelfuse::fusion {

/// Marks the accesses that go to the components at the end of one tensor, so that a packed variant
/// can make them together.
void markInterleavedAccesses(Region &region);

/// Puts each op just before its first use, and the stores last. One component is then finished
/// before the next one takes any registers.
void orderByUse(mlir::Block &body);

} // namespace kernelfuse::fusion
