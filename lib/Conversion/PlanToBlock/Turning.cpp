// The transposed load of a tile that has no vectors. Each warp loads its square along the axis,
// with a lane for each row, and its threads then take their columns from shared memory.

#include "Transfers.h"
#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Layout/SharedLayout.h"
#include "kernelfuse/Target/ParameterLayout.h"

using namespace mlir;

namespace kernelfuse::schedule {

/// Where each of the warp's lines has the tile's first row. The last dimension has room for a whole
/// warp, so they go round its end at most once.
static SmallVector<Int> findLineStarts(Cursor &cursor, const plan::View &view) {
  Emitter &e = cursor.e;
  int64_t last = cursor.phases.lineDimensions.back();
  auto fromLane = [&](Int value, int lane) {
    return e(block::ShuffleOp::create(e, Value(value).getType(), ValueRange{value}, e.i32(lane))
                 .getResult()[0]);
  };
  Int own = cursor.getLineStart(view) + cursor.first * getByteSize(view.element),
      pitch = e(view.strides[last].get()) * getByteSize(view.element);
  Int early = fromLane(own, 0), late = early, untilEnd = e.i32(warpLanes);
  if (cursor.phases.lineDimensions.size() > 1 &&
      (e(cursor.fused.getSizes()[last]) % warpLanes).getConstant() != 0) {
    late = fromLane(own, warpLanes - 1) - pitch * (warpLanes - 1);
    untilEnd = fromLane(
        (e(cursor.fused.getSizes()[last]) - cursor.getIndex(last, 0)).min(warpLanes).toWidth(32),
        0);
  }
  return llvm::map_to_vector(llvm::seq(warpLanes), [&](int line) {
    return e.select(untilEnd > line, early, late) + pitch * line;
  });
}

Values Transfers::loadTurned(plan::LoadOp op) {
  plan::View view = *plan::getView(op);
  int64_t size = getByteSize(view.element), pitch = getTurnedPitch(size);
  Int lane = cursor.laneInWarp.toWidth(64), buffer = buffers[op], one = e.i32(1);
  Int lines = (cursor.lines % warpLanes).getConstant() == 0
                  ? e.select(cursor.hasLine, e.i32(warpLanes), e.i32(0))
                  : (cursor.lines - (cursor.line - lane)).max(0).min(warpLanes).toWidth(32);
  lines = e.select(lane < cursor.countInTile(), lines, e.i32(0));
  auto load = [&](int64_t count, Int address, Int wanted, bool isShared) -> Values {
    return block::LoadOp::create(e, SmallVector<Type>(count, view.element), address, e.i64(1),
                                 wanted, /*from=*/Value(), /*vector=*/isShared, /*whole=*/true,
                                 !isShared && !op.getAliased(), /*once=*/false, isShared)
        .getValues();
  };
  Values row;
  for (auto [line, start] : llvm::enumerate(findLineStarts(cursor, view)))
    row.append(load(1, start + lane * size, (lines > static_cast<int64_t>(line)).toWidth(32),
                    /*isShared=*/false));
  for (auto [line, element] : llvm::enumerate(row))
    block::StoreOp::create(e, element, buffer + lane * size + static_cast<int64_t>(line) * pitch,
                           e.i64(1), one, /*from=*/Value(), /*vector=*/false, /*whole=*/true,
                           /*once=*/false, /*shared=*/true);
  block::SyncWarpOp::create(e);
  return load(warpLanes, buffer + lane * pitch, one, /*isShared=*/true);
}

} // namespace kernelfuse::schedule
