// A compaction's stores. What a warp keeps lies end to end, so it is gathered in a buffer, and
// copied out as whole vectors.

#include "Transfers.h"
#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Layout/SharedLayout.h"
#include "kernelfuse/Target/ParameterLayout.h"

using namespace mlir;

namespace kernelfuse::schedule {

/// The rows of the stripes that fit the buffer together.
static int getRowsAtOnce(plan::Tile tile, plan::ScatterOp scatter) {
  int64_t stripeBytes = getByteSize(scatter.getValue().getType()) * tile.run * warpLanes;
  return static_cast<int>(appendedBytes / stripeBytes) * tile.run;
}

bool Transfers::canAppend(plan::ScatterOp scatter) const {
  return scatter.getAppends() && Value(appendBuffer) && getRowsAtOnce(tile, scatter) > 0;
}

void Transfers::append(plan::ScatterOp scatter, ValueRange values, ValueRange offsets,
                       ValueRange conditions) {
  int64_t size = getByteSize(scatter.getValue().getType());
  auto getOffset = [&](int row) { return e(offsets[row]).toWidth(32); };
  auto isKept = [&](int row) { return (e(conditions[row]) & cursor.isValid(row)).toWidth(32); };
  auto fromLane = [&](Int value, int lane) {
    return e(block::ShuffleOp::create(e, e.getI32Type(), Value(value), e.i32(lane)).getResult()[0]);
  };
  int atOnce = getRowsAtOnce(tile, scatter);
  for (int first = 0; first < cursor.getRows(); first += atOnce) {
    int last = std::min(first + atOnce, cursor.getRows()) - 1;
    Int begin = fromLane(getOffset(first), 0);
    Int address = e(scatter.getAddress()) + begin.toWidth(64) * size;
    Int from = address & (sectorBytes - 1), origin = from - begin.toWidth(64) * size;
    Int inBuffer = appendBuffer + origin;
    for (int row = first; row <= last; ++row)
      block::StoreOp::create(e, values[row], inBuffer + e(offsets[row]) * size, e.i64(1),
                             isKept(row), /*from=*/Value(), /*vector=*/false, /*whole=*/true,
                             /*once=*/false, /*shared=*/true);
    Int end = fromLane(getOffset(last) + isKept(last), warpLanes - 1);
    block::SyncWarpOp::create(e);
    block::CopyOp::create(e, address & -sectorBytes, appendBuffer, from.toWidth(32),
                          end * size + origin.toWidth(32),
                          getBufferBytes(size * (last + 1 - first) * warpLanes), size, /*out=*/true,
                          /*constant=*/false, /*once=*/true);
    block::SyncWarpOp::create(e);
  }
}

} // namespace kernelfuse::schedule
