// Chooses the values that are kept, rather than computed again wherever they are used.
// A kept value is stored only if some other region reads it.
#pragma once

#include "Preludes.h"

namespace kernelfuse::fusion {

/// The furthest that a region takes an element of its own from an earlier one in the line.
constexpr int64_t maxShift = 4;

using Cuts = llvm::DenseSet<mlir::Value>;

/// Keeps collectives, computed results, the results and shared values of preludes, shared values
/// that are expensive to recompute, and slices that spare a collective's region from storing all of
/// its elements. What is joined of components is stored one by one instead.
Cuts chooseCuts(Dataflow &flow, mlir::ValueRange results, const Preludes &preludes);

} // namespace kernelfuse::fusion
