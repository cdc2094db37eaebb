// The look-back schedule: a line's tiles go to different blocks, which hand their totals on through
// memory, so that the line is still done in one pass.

#include "Schedules.h"
#include "kernelfuse/Dialect/Block/IR/BlockOps.h"

using namespace mlir;

namespace kernelfuse::schedule {

void emitLookBack(Kernel &kernel) {
  Emitter &e = kernel.e;
  plan::Tile tile = kernel.schedule.getTile();
  Cursor cursor(e, kernel.fused, kernel.phases, tile);
  Int sharers = plan::countSharers(kernel.schedule, cursor.chains, cursor.tiles, e);
  Int state = e(kernel.fused.getState()), blocks = (cursor.chains * sharers).toWidth(32);

  auto claim = block::ClaimOp::create(e, state, blocks);
  auto [chain, number] = locateTile(cursor, e(claim.getTicket()), sharers);
  cursor.moveToChain(chain);
  cursor.moveToTile(number);

  Evaluator evaluator(cursor, kernel.phases, kernel.schedule);
  Int tiles = sharers.toWidth(32);
  plan::layOutLookBack(kernel.phases, kernel.schedule,
                       cursor.chains * plan::countTurnsOfPart(kernel.fused, e).max(1), sharers,
                       state, [&](Operation *op, Int slots, Int chainBytes) {
                         evaluator.lookBacks[op] = {slots + chain.toWidth(64) * chainBytes,
                                                    number,
                                                    tiles,
                                                    e(claim.getEpoch()),
                                                    kernel.schedule.getGroup(),
                                                    kernel.schedule.getLevels(),
                                                    cursor.chains * chainBytes};
                       });
  // Only a line's last tile knows the totals of its reductions.
  evaluator.storesLines = evaluator.storesLines & number.equals(tiles - 1);
  if (kernel.schedule.getGrid() > 0)
    return walkTiles(kernel, cursor, evaluator, chain, number.toWidth(64), sharers);
  inTile(kernel, cursor, chain, number, [&](Cursor &) {
    Evaluator copy = evaluator;
    copy.startLoads(kernel.ops);
    // Memory keeps streaming into L2 while blocks wait for their predecessors. In a short grid that
    // only delays the first loads.
    Int isLong = blocks > int64_t{8} * kernel.schedule.getPrefetch();
    prefetchAhead(kernel, cursor, e(claim.getTicket()), e.select(isLong, blocks, e.i32(0)),
                  [&](Int ticket) { return locateTile(cursor, ticket, sharers); });
    copy.run(kernel.ops);
  });
}

} // namespace kernelfuse::schedule
