// The pointwise schedule: no scan or reduction, so each block takes a tile and waits for no other.

#include "Schedules.h"

namespace kernelfuse::schedule {

void emitPointwise(Kernel &kernel) {
  Cursor cursor(kernel.e, kernel.fused, kernel.phases, kernel.schedule.getTile());
  auto [chain, number] = locateTile(cursor, kernel.block, cursor.tiles);
  cursor.moveToChain(chain);
  // Its copies share its buffers.
  Evaluator first(cursor, kernel.phases, kernel.schedule);
  inTile(kernel, cursor, chain, number, [&](Cursor &at) {
    Evaluator evaluator = &at == &cursor ? first : Evaluator(at, kernel.phases, kernel.schedule);
    evaluator.storesLines = evaluator.storesLines & number.equals(0);
    evaluator.run(kernel.ops);
  });
}

} // namespace kernelfuse::schedule
