// The look-back schedule: a line's tiles go to different blocks, which hand their totals on through
// memory, so that the line is still done in one pass.

#include "Schedules.h"
#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Emit/LookBackState.h"

using namespace mlir;

namespace kernelfuse::schedule {

void emitLookBack(Kernel &kernel) {
  Emitter &e = kernel.e;
  plan::TileAttr shape = kernel.schedule.getTile();
  int group = kernel.schedule.getGroup();
  Cursor cursor(e, kernel.fused, kernel.phases, shape);
  Int state = e(kernel.fused.getState()), blocks = (cursor.chains * cursor.tiles).toWidth(32);

  auto claim = block::ClaimOp::create(e, state, blocks);
  auto [chain, tile] = locateTile(cursor, e(claim.getTicket()));
  cursor.moveToChain(chain);
  cursor.moveToTile(tile);

  Evaluator evaluator(cursor, kernel.phases, kernel.schedule);
  Int tiles = cursor.tiles.toWidth(32), slots = state + ticketBytes;
  for (Operation *op : kernel.phases.getCollectives()) {
    Int chainBytes = getChainBytes(op->getResultTypes(), shape.getLines(), group, cursor.tiles);
    evaluator.lookBacks[op] = {slots + chain.toWidth(64) * chainBytes, tile, tiles,
                               e(claim.getEpoch()), group};
    slots = slots + cursor.chains * chainBytes;
  }
  // Only a line's last tile knows the totals of its reductions.
  evaluator.storesLines = evaluator.storesLines & tile.equals(tiles - 1);
  auto run = [&](Evaluator copy) {
    copy.startLoads(kernel.ops);
    // Memory keeps streaming into L2 while blocks wait for their predecessors. In a short grid that
    // only delays the first loads.
    Int isLong = blocks > int64_t{8} * kernel.schedule.getPrefetch();
    prefetchAhead(kernel, cursor, e(claim.getTicket()), e.select(isLong, blocks, e.i32(0)),
                  [&](Int ticket) { return locateTile(cursor, ticket); });
    copy.run(kernel.ops);
    return Values();
  };
  // A count must test each element that may be past the end, so whole tiles get their own code.
  bool counts =
      llvm::any_of(kernel.fused.getOps<plan::ScanOp>(), std::mem_fn(&plan::ScanOp::getCounts));
  bool tests = counts && !cursor.isValid(1).getConstant() && cursor.getRows() > 1;
  e.ifElse(
      tests ? cursor.length - cursor.first >= shape.getLength() : e.boolean(false),
      [&] { return cursor.moveToTile(tile, /*whole=*/true), run(evaluator); },
      [&] { return cursor.moveToTile(tile), run(evaluator); });
}

} // namespace kernelfuse::schedule
