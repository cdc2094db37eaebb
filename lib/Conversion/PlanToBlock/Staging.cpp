// The accesses of a staged tile. Each warp copies its part of a view as aligned vectors, and its
// threads take single elements from the buffer. So they can have any run, from any address.

#include "Transfers.h"
#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Layout/SharedLayout.h"
#include "kernelfuse/Target/ParameterLayout.h"

using namespace mlir;

namespace kernelfuse::schedule {

static int getWarpLength(plan::Tile tile) { return tile.getLength() / tile.warps; }

static int64_t getCapacity(plan::Tile tile, const plan::View &view) {
  return getBufferBytes(getByteSize(view.element) * tile.getElements() * warpLanes);
}

Int Transfers::createBuffer(int64_t bytes) {
  return e(block::BufferOp::create(e, bytes, tile.threads / warpLanes));
}

void Transfers::createStagingBuffers() {
  for (Operation &op : *cursor.fused.getBody())
    if (std::optional<plan::View> view = plan::getView(&op);
        view && view->hasMode(plan::AccessMode::Staged))
      buffers[&op] = createBuffer(getCapacity(tile, *view));
}

/// The lowest index of the warp's part, if the tile were whole.
static Int getStretchIndex(Cursor &cursor) {
  int length = getWarpLength(cursor.tile);
  Int position = cursor.first + (cursor.warp * length).toWidth(64);
  return cursor.phases.isReverse() ? cursor.length - position - length : position;
}

Int Transfers::getStretchStart(const plan::View &view) {
  return cursor.getRowStart(view, getStretchIndex(cursor));
}

/// Rows past the line's end have room in the buffer too, so they need no test.
Transfers::Pieces Transfers::getStagedPieces(Operation *access, Int shift) {
  plan::View view = *plan::getView(access);
  int64_t size = getByteSize(view.element), direction = cursor.phases.isReverse() ? -1 : 1;
  Int inWarp = (cursor.lane * tile.run).toWidth(64), rowBytes = cursor.getRowBytes(view);
  int columns = tile.columns;
  Int first = (cursor.laneInWarp % tile.columnLanes).toWidth(64);
  Int address =
      buffers[access] + shift + (getStretchStart(view) & (sectorBytes - 1)) + first * size +
      (inWarp * direction + (cursor.phases.isReverse() ? getWarpLength(tile) - 1 : 0)) * rowBytes;
  Int stride = e(view.strides[cursor.fused.getAxes().front()].get()) * direction;
  SmallVector<Piece> pieces;
  for (int row = 0; row < cursor.getRows(); row += cursor.getPieceLength(row))
    for (int column = 0; column < columns; ++column) {
      // A column that is not there would write over the next row.
      Int isThere =
          tile.across && isa<plan::StoreOp>(access) ? cursor.hasColumn(column) : e.boolean(true);
      int length = cursor.getPieceLength(row);
      pieces.push_back({llvm::map_to_vector(llvm::seq(row, row + length),
                                            [&](int each) { return each * columns + column; }),
                        e.select(isThere, e.i32(length), e.i32(0)), /*vector=*/false,
                        /*whole=*/true,
                        address + rowBytes * (cursor.getDistance(row) * direction) +
                            cursor.getColumnDistance(column) * size,
                        stride});
    }
  return pieces;
}

void Transfers::copy(Operation *access, bool constant, bool once) {
  plan::View view = *plan::getView(access);
  int whole = getWarpLength(tile);
  Int inTile = cursor.countInTile().max(0).toWidth(32);
  Int rows = (inTile - cursor.warp * whole).min(whole).max(0);
  if (!tile.across)
    rows = e.select(cursor.hasLine, rows, e.i32(0));
  Int address = getStretchStart(view), rowBytes = cursor.getRowBytes(view).toWidth(32);
  Int from = (address & (sectorBytes - 1)).toWidth(32);
  Int skipped = cursor.phases.isReverse() ? e.i32(whole) - rows : e.i32(0);
  for (plan::WithinOp bound : view.bounds) {
    auto clamp = [&](Value index) {
      return (e(index) - getStretchIndex(cursor)).max(0).min(whole).toWidth(32);
    };
    Int end = (skipped + rows).min(clamp(bound.getTo()));
    skipped = skipped.max(clamp(bound.getFrom()));
    rows = (end - skipped).max(0);
  }
  from = from + skipped * rowBytes;
  block::CopyOp::create(e, address & -sectorBytes, buffers[access], from, from + rows * rowBytes,
                        getCapacity(tile, view), getByteSize(view.element),
                        isa<plan::StoreOp>(access), constant, once);
}

// In a walk, the barrier before a copy in and the one after a copy out keep tiles apart.

void Transfers::stageIn(ArrayRef<plan::LoadOp> loads, bool once) {
  auto staged = llvm::filter_to_vector(loads, [&](Operation *op) { return buffers.contains(op); });
  if (staged.empty() || !tile.staged)
    return;
  block::SyncWarpOp::create(e);
  for (plan::LoadOp load : staged)
    copy(load, !load.getAliased(), once && !plan::getView(load)->isBroadcast());
  block::SyncWarpOp::create(e);
}

void Transfers::stageOut(plan::StoreOp op, bool once) {
  block::SyncWarpOp::create(e);
  copy(op, /*constant=*/false, once);
  block::SyncWarpOp::create(e);
}

} // namespace kernelfuse::schedule
