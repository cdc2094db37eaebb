// What a region's strided views allow: merged dimensions and vector accesses, under which guards.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/Phases.h"
#include "kernelfuse/Emit/Emitter.h"

namespace kernelfuse::plan {

// Each of these three changes the region, and gives the condition under which that changes nothing.

/// Merges the dimensions that packed tensors would allow.
Int assumeMerged(FusedOp fused, Emitter &host);
/// Makes the last dimension contiguous.
Int assumeContiguous(FusedOp fused, Emitter &host);
/// For a contiguous region whose one axis comes just before the last dimension: lays the rows of
/// the views that can be staged end to end.
Int assumeRowsJoin(FusedOp fused, Emitter &host);

/// For a contiguous region: whether all its accesses can be aligned vectors of `width` elements.
Int allowsVectors(FusedOp fused, const Phases &phases, int width, Emitter &host);

/// Whether a line's elements are closer in memory than neighbouring lines are.
Int isDenserAlongLines(FusedOp fused, const Phases &phases, Emitter &host);

/// Whether all that the region does is to store elements where they already are.
Int copiesInPlace(FusedOp fused, Emitter &host);

} // namespace kernelfuse::plan
