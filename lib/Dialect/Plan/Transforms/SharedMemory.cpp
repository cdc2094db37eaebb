// Predicts the shared memory of a kernel. kernel-lower-block verifies that it takes no more.

#include "TileRules.h"
#include "kernelfuse/Emit/Words.h"
#include "kernelfuse/Layout/SharedLayout.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelfuse::plan {

int64_t TileRules::predictSharedBytes(const Tile &tile, bool walks) const {
  int64_t warps = tile.threads / warpLanes, scans = 0, eachWarp = 0;
  for (Operation *collective : phases.getCollectives()) {
    // A backward scan may gain a word.
    int64_t words = countWords(collective->getResultTypes());
    scans += getBlockScanWords(tile.warps, tile.blocks, words + 1,
                               int64_t{tile.columns} * tile.columnLanes);
    if (walks && !fused.getSerial().empty())
      eachWarp += getCarryBytes(*countTurns(fused, host).getConstant(), words,
                                int64_t{warpLanes} / tile.lanes * tile.columns);
  }
  // A walk may scan in each phase, and a count has two copies of its code.
  int64_t copies = tile.blocks > 1 ? 1 : std::max(phases.size(), fused.hasCounts() ? 2 : 1);
  if (tile.staged)
    eachWarp +=
        demands.stagedBytes * tile.getElements() * warpLanes + demands.views * getBufferBytes(1);
  if (tile.turns() && phases.getCollectives().empty())
    for (LoadOp load : fused.getOps<LoadOp>())
      if (matchPattern(load.getStrides()[fused.getAxes().front()], m_One()))
        eachWarp += warpLanes * getTurnedPitch(getByteSize(load.getType()));
  if (demands.appends)
    eachWarp += tile.repeats * getBufferBytes(appendedBytes);
  return (claimWords + scans * copies) * 4 + warps * eachWarp;
}

} // namespace kernelfuse::plan
