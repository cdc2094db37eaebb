// The row schedule: a line fits one tile, or those of a cluster, so any chain of scans and
// reductions is one pass.

#include "Schedules.h"
#include "kernelfuse/Dialect/Block/IR/BlockOps.h"

#include <deque>

namespace kernelfuse::schedule {

void emitRow(Kernel &kernel) {
  Emitter &e = kernel.e;
  plan::Tile tile = kernel.schedule.getTile();
  int blocks = tile.blocks, repeats = tile.repeats;
  auto locate = [&](Int number) { return std::pair(number / blocks, number % blocks); };

  // All the block's tiles are loaded before any is used.
  std::deque<Cursor> cursors;
  std::deque<Evaluator> evaluators;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    Cursor &cursor = cursors.emplace_back(e, kernel.fused, kernel.phases, tile);
    Int number = kernel.block.toWidth(64) * repeats + repeat;
    auto [chain, rank] = locate(number);
    cursor.moveToChain(chain);
    cursor.moveToTile(rank);
    Evaluator &evaluator = evaluators.emplace_back(cursor, kernel.phases, kernel.schedule);
    evaluator.rankInCluster = rank.toWidth(32);
    evaluator.storesLines = evaluator.storesLines & rank.equals(0);
    evaluator.startLoads(kernel.ops);
    prefetchAhead(kernel, cursor, number, cursor.chains * blocks, locate);
  }
  if (blocks > 1)
    block::JoinOp::create(e);
  for (Evaluator &evaluator : evaluators)
    evaluator.run(kernel.ops);
}

} // namespace kernelfuse::schedule
