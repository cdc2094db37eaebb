// What each element keeps in registers while a collective waits for other threads.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/Phases.h"

namespace kernelfuse::plan {

struct Holding {
  /// With `reloads`, loads and cheap ops are done again after the wait, if that holds less.
  Holding(mlir::Operation *collective, const Phases &phases, bool reloads);

  int64_t bytes = 0;
  /// The ops that are done again.
  llvm::DenseSet<mlir::Operation *> redone;
};

/// The most bytes that any of the region's collectives holds.
int64_t getMostHeldBytes(const Phases &phases, bool reloads);

} // namespace kernelfuse::plan
