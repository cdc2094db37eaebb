// The schedules. Each emits one thread's code for a region, and has a file of its own.
#pragma once

#include "Evaluator.h"
#include "kernelfuse/Dialect/Plan/IR/LoopTile.h"

namespace kernelfuse::schedule {

struct Kernel {
  Emitter &e;
  plan::FusedOp fused;
  const plan::Phases &phases;
  plan::ScheduleAttr schedule;
  /// The region's ops, in order.
  plan::Operations ops;
  /// The block's index in the grid, or in a batch among its member's blocks.
  Int block;
};

void emitPointwise(Kernel &kernel);
void emitRow(Kernel &kernel);
void emitWalk(Kernel &kernel);
void emitLookBack(Kernel &kernel);
void emitLoop(Emitter &e, const plan::LoopTile &tile, Int block);
/// Runs the region on every `step`th tile of a chain, from the `first`, and carries the states.
void walkTiles(Kernel &kernel, Cursor &cursor, Evaluator &evaluator, Int chain, Int first,
               Int step);
/// Comes after the schedule that uses the row.
void expandReadTable(Emitter &e, plan::ReadTableOp read);

/// The chain and the tile that a block's number stands for. Numbers follow memory, and a tile's
/// number is above those of the tiles before it in its chain.
inline std::pair<Int, Int> locateTile(Cursor &cursor, Int number, Int inChain) {
  Int chains = cursor.chains.toWidth(32), tiles = inChain.toWidth(32);
  if (chains.getConstant() == 1)
    return {cursor.e.i32(0), number};
  if (cursor.tile.across)
    return {number % chains, number / chains};
  return {number / tiles, number % tiles};
}

/// Calls `emit` with a cursor at the `number`th tile of the chain: once, or where that spares
/// tests, once for whole tiles and once for the last.
void inTile(Kernel &kernel, Cursor &cursor, Int chain, Int number,
            llvm::function_ref<void(Cursor &)> emit);

/// Prefetches the tile that is the schedule's distance past `number`, if that is below `end`.
/// `locate` gives a number's chain and tile.
void prefetchAhead(Kernel &kernel, Cursor cursor, Int number, Int end,
                   llvm::function_ref<std::pair<Int, Int>(Int)> locate);

} // namespace kernelfuse::schedule
