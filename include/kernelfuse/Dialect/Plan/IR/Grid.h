// How a region's lines are cut into tiles and blocks. The host and the kernel must agree on it.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/Phases.h"

namespace kernelfuse::plan {

/// The number of a region's lines, and their length.
struct Extent {
  Int lines, length;
};
Extent getExtent(FusedOp fused, const Phases &phases, Emitter &e);
/// The turns of its serial loop, for all parts together and for each.
Int countTurns(FusedOp fused, Emitter &e);
Int countTurnsOfPart(FusedOp fused, Emitter &e);
/// The sets of lines that one tile covers.
Int countChains(FusedOp fused, const Phases &phases, Tile tile, Emitter &e);

/// The blocks among which a look-back distributes the tiles of one chain.
Int countSharers(ScheduleAttr schedule, Int chains, Int tiles, Emitter &e);
/// The blocks of a launch, for chains of so many tiles.
Int countBlocks(ScheduleAttr schedule, Int chains, Int tiles);

/// Lays out the look-back state that is at `start`, and gives its end. `place` is told where each
/// collective's slots begin, and the bytes of one chain's. Each turn of a serial loop has chains of
/// its own, which `chains` counts.
Int layOutLookBack(const Phases &phases, ScheduleAttr schedule, Int chains, Int tiles, Int start,
                   llvm::function_ref<void(mlir::Operation *, Int, Int)> place = nullptr);

} // namespace kernelfuse::plan
