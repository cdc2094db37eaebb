// What a region's strided views allow: merged and contiguous dimensions, under which guards.
#pragma once

#include "Expectation.h"
#include "kernelfuse/Dialect/Plan/IR/Phases.h"
#include "kernelfuse/Emit/Emitter.h"

namespace kernelfuse::plan {

llvm::SmallVector<View> getViews(FusedOp fused);
/// Whether the view's neighbours in the last dimension are expected to be apart in memory.
bool isApart(const View &view, Expectation &expected);

/// Whether dimensions `d` and `d + 1` could be one, if the strides turn out right.
bool canMerge(FusedOp fused, unsigned d, Expectation *expected);

// Each of these changes the region, and gives the condition under which that changes nothing.

/// Merges the dimensions that the expected strides allow, or all that any could. The last stays
/// apart unless it `mergesRows`.
Int assumeMerged(FusedOp fused, Expectation *expected, Emitter &host, bool mergesRows = true);
/// Makes constants of the strides along the axes.
Int assumeExpectedStrides(FusedOp fused, Expectation &expected, Emitter &host);
/// Makes a view contiguous along a dimension, unless it is broadcast there.
Int assumeContiguous(const View &view, size_t dimension, Emitter &host);
/// The same along the last dimension, for all views but those that are left.
Int assumeContiguous(FusedOp fused, Emitter &host,
                     llvm::function_ref<bool(const View &)> isLeft = nullptr);
/// For a contiguous region whose one axis comes just before the last dimension: lays the rows of
/// the views that can be staged end to end.
Int assumeRowsJoin(FusedOp fused, Emitter &host);

/// Whether a line's elements are closer in memory than neighbouring lines are.
Int isDenserAlongLines(FusedOp fused, const Phases &phases, Emitter &host);

/// Whether all that the region does is to store elements where they already are.
Int copiesInPlace(FusedOp fused, Emitter &host);

/// That a line has fewer than `most` elements, a power of two, and spans fewer in each view.
Int assumeNear(FusedOp fused, int64_t most, Emitter &host);

} // namespace kernelfuse::plan
