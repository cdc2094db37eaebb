// The pointwise schedule: no scan or reduction, so each block takes a tile and meets no other.

#include "Schedules.h"

namespace kernelfuse::schedule {

void emitPointwise(Kernel &kernel) {
  Cursor cursor(kernel.e, kernel.fused, kernel.phases, kernel.schedule.getTile());
  auto [chain, number] = locateTile(cursor, kernel.block, cursor.tiles);
  cursor.moveToChain(chain);
  inTile(kernel, cursor, chain, number, [&](Cursor &at) {
    Evaluator evaluator(at, kernel.phases, kernel.schedule);
    evaluator.storesLines = evaluator.storesLines & number.equals(0);
    evaluator.startLoads(kernel.ops);
    if (&at == &cursor)
      prefetchAhead(kernel, cursor, kernel.block, (cursor.chains * cursor.tiles).toWidth(32),
                    [&](Int block) { return locateTile(cursor, block, cursor.tiles); });
    evaluator.run(kernel.ops);
  });
}

} // namespace kernelfuse::schedule
