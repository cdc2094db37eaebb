// Chooses the values that are kept, rather than computed again wherever they are used.
// A kept value is stored only if some other region reads it.
#pragma once

#include "Preludes.h"

namespace kernelfuse::fusion {

struct Cuts {
  llvm::DenseSet<mlir::Value> kept;
  /// The values that are made from a collective's results.
  llvm::DenseSet<mlir::Value> afterCollective;
};

/// Keeps collectives, computed results, the results and shared values of preludes, shared values
/// that are dear to compute again, and slices that spare a collective's region from storing all of
/// its elements.
Cuts chooseCuts(Dataflow &flow, mlir::ValueRange results, const Preludes &preludes);

} // namespace kernelfuse::fusion
