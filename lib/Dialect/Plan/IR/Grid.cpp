// How a region's lines are cut into tiles and blocks.

#include "kernelfuse/Dialect/Plan/IR/Grid.h"

#include "kernelfuse/Layout/LookBackState.h"

using namespace mlir;

namespace kernelfuse::plan {

Extent getExtent(FusedOp fused, const Phases &phases, Emitter &e) {
  auto multiply = [&](ArrayRef<int64_t> dimensions) {
    return e.product(
        llvm::map_to_vector(dimensions, [&](int64_t d) { return fused.getSizes()[d]; }));
  };
  return {multiply(phases.lineDimensions), multiply(fused.getAxes())};
}

Int countTurns(FusedOp fused, Emitter &e) {
  return e.product(fused.getSizes().slice(fused.getDistributed(), fused.getSerial().size()));
}

Int countTurnsOfPart(FusedOp fused, Emitter &e) {
  Int parts = fused.getDistributed() ? e(fused.getSizes().front()) : e.i64(1);
  return (countTurns(fused, e) + parts - 1) / parts;
}

Int countChains(FusedOp fused, const Phases &phases, Tile tile, Emitter &e) {
  if (!tile.staged || !tile.across)
    return getExtent(fused, phases, e).lines.ceilDiv(tile.getLines());
  // There are none without columns.
  return e.product(fused.getSizes().drop_back(2)) * e(fused.getSizes().back()).min(1);
}

Int countSharers(ScheduleAttr schedule, Int chains, Int tiles, Emitter &e) {
  // Many chains take several waves of blocks, so that the last is no great loss. But each block
  // needs a few tiles to be worth its look-back.
  constexpr int waves = 8, leastTiles = 8;
  if (schedule.getGrid() == 0)
    return tiles;
  return (e.i64(schedule.getGrid()) / chains.max(1))
      .max(tiles.ceilDiv(leastTiles).min(waves))
      .min(tiles);
}

Int countBlocks(ScheduleAttr schedule, Int chains, Int tiles) {
  Tile tile = schedule.getTile();
  switch (schedule.getKind()) {
  case ScheduleKind::Pointwise:
  case ScheduleKind::LookBack:
    return chains * tiles;
  case ScheduleKind::Row:
  case ScheduleKind::Walk:
    return chains.ceilDiv(tile.repeats) * tile.blocks * tiles.min(1);
  case ScheduleKind::Loop:
    break;
  }
  llvm_unreachable("a loop has a layout, and no schedule");
}

Int layOutLookBack(const Phases &phases, ScheduleAttr schedule, Int chains, Int tiles, Int start,
                   function_ref<void(Operation *, Int, Int)> place) {
  Int slots = start + ticketBytes;
  for (Operation *collective : phases.getCollectives()) {
    Int chainBytes = getChainBytes(collective->getResultTypes(), schedule.getTile().getLines(),
                                   schedule.getGroup(), schedule.getLevels(), tiles);
    if (place)
      place(collective, slots, chainBytes);
    slots = slots + chains * chainBytes;
  }
  return slots;
}

} // namespace kernelfuse::plan
