// The row schedule: a line fits one tile, so any chain of scans and reductions is one pass.

#include "Schedules.h"

namespace kernelfuse::schedule {

void emitRow(Kernel &kernel) {
  Cursor cursor(kernel.e, kernel.fused, kernel.phases, kernel.schedule.getTile());
  cursor.moveToChain(kernel.block);
  cursor.moveToTile(kernel.e.i32(0));
  Evaluator(cursor, kernel.phases, plan::ScheduleKind::Row).run(kernel.ops);
}

} // namespace kernelfuse::schedule
