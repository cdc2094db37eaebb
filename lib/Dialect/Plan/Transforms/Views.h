// What a region's strided views allow: merged dimensions and vector accesses, under which guards.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/Phases.h"
#include "kernelfuse/Emit/Emitter.h"

namespace kernelfuse::plan {

/// Merges the dimensions that packed tensors would allow, and makes the last one contiguous.
/// Gives the condition under which the region is unchanged by that.
Int assumePacked(FusedOp fused, Emitter &host);

/// For a packed region: whether all its accesses can be aligned vectors of `width` elements.
Int allowsVectors(FusedOp fused, const Phases &phases, int width, Emitter &host);

/// Whether a line's elements are closer in memory than neighbouring lines are.
Int isDenserAlongLines(FusedOp fused, const Phases &phases, Emitter &host);

/// Whether all that the region does is to store elements where they already are.
Int copiesInPlace(FusedOp fused, Emitter &host);

} // namespace kernelfuse::plan
