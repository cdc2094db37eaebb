// Chooses the values that are kept, rather than computed again wherever they are used.
// A kept value is stored only if some other region reads it.
#pragma once

#include "Dataflow.h"

namespace kernelfuse::fusion {

/// Past these a kernel compiles slowly, and has long been bound by arithmetic or latency.
constexpr int64_t maxViewsPerRegion = 256, maxOpsPerRegion = 2048;

struct Cuts {
  llvm::DenseSet<mlir::Value> kept;
  /// The values that are made from a collective's results.
  llvm::DenseSet<mlir::Value> afterCollective;
};

/// Keeps collectives, computed results, shared values that are dear to compute again, and slices
/// that spare a collective's region from storing all of its elements.
Cuts chooseCuts(Dataflow &flow, mlir::ValueRange results);

/// For elements that are too many for one region, in the order of `Dataflow::collect`: the values
/// to keep so that each part reads at most `maxViews` views.
Values chooseCutsToFit(Dataflow &flow, llvm::ArrayRef<Element> elements, int64_t maxViews,
                       llvm::function_ref<bool(mlir::Value)> isInMemory);

} // namespace kernelfuse::fusion
