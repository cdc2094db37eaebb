// The pointwise schedule: no scan or reduction, so each block takes a tile and meets no other.

#include "Schedules.h"

namespace kernelfuse::schedule {

void emitPointwise(Kernel &kernel) {
  Emitter &e = kernel.e;
  plan::TileAttr tile = kernel.schedule.getTile();
  Cursor cursor(e, kernel.fused, kernel.phases, tile);
  Int chain, number;
  std::tie(chain, number) = locateTile(cursor, kernel.block);
  cursor.moveToChain(chain);
  auto runTile = [&](bool whole) {
    cursor.moveToTile(number, whole);
    Evaluator evaluator(cursor, kernel.phases, kernel.schedule);
    evaluator.storesLines = evaluator.storesLines & number.equals(0);
    evaluator.run(kernel.ops);
  };
  if (tile.getLines() > 1 || tile.getAcross() || tile.getPeeled() ||
      !kernel.fused.getSerial().empty() || kernel.phases.storesPerLine())
    return runTile(/*whole=*/false);

  // Whole tiles test nothing, and the last one is a plain loop: far less code than a test per
  // access.
  Int first = number.toWidth(64) * tile.getLength(), left = cursor.length - first;
  Int isWhole = left >= tile.getLength();
  if (std::optional<int64_t> length = cursor.length.getConstant())
    if (*length % tile.getLength() == 0 || *length < tile.getLength())
      isWhole = e.boolean(*length >= tile.getLength());
  auto runRest = [&] {
    Cursor single(e, kernel.fused, kernel.phases, tile.withSingleElements());
    single.moveToChain(chain);
    e.loop(cursor.thread, left.min(tile.getLength()).toWidth(32), tile.getThreads(), {},
           [&](Int i, mlir::ValueRange) {
             single.moveToElement(first + i.toWidth(64));
             Evaluator(single, kernel.phases, kernel.schedule).run(kernel.ops);
             return Values();
           });
    return Values();
  };
  // With one element for each thread, the loop is all that a whole tile needs too.
  e.ifElse(
      tile.getElements() > 1 ? isWhole : e.boolean(false),
      [&] { return runTile(/*whole=*/true), Values(); }, runRest);
}

} // namespace kernelfuse::schedule
