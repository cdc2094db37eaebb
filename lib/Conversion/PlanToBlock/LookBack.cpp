// The look-back schedule: a line's tiles go to different blocks, which hand their totals on through
// memory, so that the line is still done in one pass.

#include "Schedules.h"
#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Emit/LookBackState.h"

using namespace mlir;

namespace kernelfuse::schedule {

/// Keeps memory streaming into L2 while blocks wait for their predecessors.
static void prefetch(Kernel &kernel, Cursor cursor, Int ticket, Int blocks) {
  Int ahead = ticket + kernel.schedule.getPrefetch();
  kernel.e.ifThen(cursor.thread.equals(0) & ahead.isBelow(blocks), [&] {
    auto [chain, tile] = locateTile(cursor, ahead);
    cursor.moveToChain(chain);
    for (plan::LoadOp load : kernel.fused.getOps<plan::LoadOp>())
      if (llvm::none_of(load.getStrides(), plan::isConstantZero) &&
          (!load.getComponent() || load.getComponent()->getIndex() == 0))
        cursor.prefetch(load, tile);
  });
}

void emitLookBack(Kernel &kernel) {
  Emitter &e = kernel.e;
  plan::TileAttr shape = kernel.schedule.getTile();
  Cursor cursor(e, kernel.fused, kernel.phases, shape);
  Int state = e(kernel.fused.getState()), blocks = (cursor.chains * cursor.tiles).toWidth(32);

  auto claim = block::ClaimOp::create(e, state, blocks);
  auto [chain, tile] = locateTile(cursor, e(claim.getTicket()));
  cursor.moveToChain(chain);
  cursor.moveToTile(tile);

  Evaluator evaluator(cursor, kernel.phases, plan::ScheduleKind::LookBack);
  Int tiles = cursor.tiles.toWidth(32), slots = state + ticketBytes;
  for (Operation *op : kernel.phases.getCollectives()) {
    Int chainBytes =
        getChainBytes(op->getResultTypes(), shape.getLines(), shape.getLanes(), cursor.tiles);
    evaluator.lookBacks[op] = {slots + chain.toWidth(64) * chainBytes, tile, tiles,
                               e(claim.getEpoch())};
    slots = slots + cursor.chains * chainBytes;
  }
  // Only a line's last tile knows the totals of its reductions.
  evaluator.storesLines = evaluator.storesLines & tile.equals(tiles - 1);
  evaluator.startLoads(kernel.ops);
  if (kernel.schedule.getPrefetch() > 0 && kernel.fused.getAxes().size() == 1)
    prefetch(kernel, cursor, e(claim.getTicket()), blocks);
  evaluator.run(kernel.ops);
}

} // namespace kernelfuse::schedule
