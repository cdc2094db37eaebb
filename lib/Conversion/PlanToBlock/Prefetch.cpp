// Starts to fetch a later tile into L2.

#include "Schedules.h"
#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include <numeric>

using namespace mlir;

namespace kernelfuse::schedule {

static bool isOneStretch(Cursor &cursor, const plan::View &view) {
  if (cursor.tile.across)
    return cursor.tile.staged;
  ArrayRef<int64_t> axes = cursor.fused.getAxes();
  return cursor.tile.getLines() == 1 && axes.size() == 1 &&
         cursor.e(view.strides[axes.front()].get()).getConstant() == view.getPitch();
}

static void prefetchInBulk(Cursor &cursor, const plan::View &view) {
  Int left = cursor.length - cursor.first, count = cursor.countInTile();
  Int low = cursor.getRowStart(view, cursor.phases.isReverse() ? left - count : cursor.first);
  Int from = (low + (vectorBytes - 1)) & -vectorBytes,
      to = (low + count * cursor.getRowBytes(view)) & -vectorBytes;
  cursor.e.ifThen(from < to,
                  [&] { block::PrefetchOp::create(cursor.e, from, (to - from).toWidth(32)); });
}

static void prefetchByPieces(Cursor &cursor, const plan::View &view) {
  Emitter &e = cursor.e;
  plan::Tile tile = cursor.tile;
  SmallVector<Cursor::Piece> pieces = cursor.getPieces(view, /*perLine=*/false, 1, e.i64(0));
  // A staged tile's threads have long runs, so the first piece of each does for all.
  if (tile.staged)
    pieces.truncate(1);
  // Lanes that share a sector take a row each.
  int64_t sharing = 1;
  if (tile.across && tile.vector && cursor.fused.getAxes().size() == 1)
    sharing = std::gcd(
        std::gcd(tile.columnLanes, tile.run),
        std::max<int64_t>(
            sectorBytes / (tile.columns * getByteSize(view.element) * view.getPitch()), 1));
  Int further = (cursor.thread % sharing).toWidth(64) * cursor.getRowBytes(view) *
                (cursor.phases.isReverse() ? -1 : 1);
  for (int64_t first = 0; first < std::ssize(pieces); first += sharing)
    e.ifThen(pieces[first + sharing - 1].count > 0,
             [&] { block::PrefetchOp::create(e, pieces[first].address + further, Value()); });
}

static void prefetch(Cursor &cursor, bool bulk) {
  Emitter &e = cursor.e;
  SmallVector<plan::View> stretches;
  for (plan::LoadOp load : cursor.fused.getOps<plan::LoadOp>()) {
    plan::View view = *plan::getView(load);
    // What several elements share is likely to be in the cache.
    if (view.isBroadcast() || !view.bounds.empty() || view.hasMode(plan::AccessMode::Transposed) ||
        (view.component && view.component.getIndex() > 0))
      continue;
    if (bulk && isOneStretch(cursor, view)) {
      stretches.push_back(view);
      continue;
    }
    prefetchByPieces(cursor, view);
  }
  e.ifThen(cursor.thread.equals(0) & e.boolean(!stretches.empty()), [&] {
    for (const plan::View &view : stretches)
      prefetchInBulk(cursor, view);
  });
}

void prefetchAhead(Kernel &kernel, Cursor cursor, Int number, Int end,
                   function_ref<std::pair<Int, Int>(Int)> locate) {
  if (kernel.schedule.getPrefetch() == 0 || !kernel.fused.getSerial().empty())
    return;
  Int ahead = number + kernel.schedule.getPrefetch();
  kernel.e.ifThen(ahead.isBelow(end), [&] {
    auto [chain, tile] = locate(ahead);
    cursor.moveToChain(chain);
    cursor.moveToTile(tile);
    prefetch(cursor, kernel.schedule.getBulk());
  });
}

} // namespace kernelfuse::schedule
