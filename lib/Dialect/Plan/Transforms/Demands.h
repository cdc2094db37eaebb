// What a region asks of a thread, for each element.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/Phases.h"

namespace kernelfuse::plan {

struct Demands {
  Demands(FusedOp fused, const Phases &phases, bool vector, const mlir::SymbolTable &symbols);

  /// Its widest access, and all that it loads.
  int64_t widestBytes = 1, loadedBytes = 0;
  /// Of what it loads, the part that several elements share, and the views that none do.
  int64_t sharedBytes = 0, streams = 0;
  /// The most that waits for a collective, without reloading and with it.
  int64_t heldBytes, leastHeldBytes;
  /// What a staged tile would have in its buffers, or 0 if the region cannot be staged.
  int64_t stagedBytes = 0;
  int64_t ops = 1, views = 0;
  /// Those of the largest combiner, for each word of its state. One that widens counts twice.
  int64_t combinerOps = 0;
  /// Whether a combiner works in f64, though every access is narrower.
  bool widens = false;
  /// Whether a combiner has an exponential, a logarithm or the like.
  bool combinesByFunction = false;
  bool appends = false;
  /// The widest state, and all states together, in 32-bit words.
  int stateWords = 0, allStateWords = 0;
};

} // namespace kernelfuse::plan
