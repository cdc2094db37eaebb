// Scans and reductions of one tile: in a thread, then in a warp, then in the block and its cluster.

#include "Collectives.h"

#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Support/Hardware.h"

using namespace mlir;

namespace kernelfuse::schedule {

Collective::Collective(Cursor &cursor, FlatSymbolRefAttr combiner, bool backward,
                       std::optional<LookBackLink> lookBack, Int rankInCluster)
    : cursor(cursor), e(cursor.e), tile(cursor.tile), combiner(combiner), backward(backward),
      lookBack(lookBack), rankInCluster(rankInCluster),
      rank(backward ? cursor.lane ^ (tile.lanes - 1) : cursor.lane) {}

Maybe Collective::combine(const Maybe &earlier, const Maybe &later) {
  return combineMaybes(e, earlier, later, [&](ValueRange one, ValueRange other) {
    return e.combine(combiner, one, other);
  });
}

int Collective::getElement(int stripe, int inRun, int column) const {
  int row = stripe * tile.run + inRun;
  return (backward ? cursor.getRows() - 1 - row : row) * tile.columns + column;
}

Values Collective::scanLanes(ValueRange state) {
  if (tile.lanes == 1)
    return state;
  return block::WarpScanOp::create(e, state.getTypes(), combiner.getValue(), state, tile.lanes,
                                   tile.columnLanes, backward)
      .getResult();
}

Values Collective::fromRank(ValueRange state, Int other) {
  if (tile.lanes == 1)
    return state;
  int mask = tile.lanes - 1, stride = tile.columnLanes;
  Int lane = backward ? other ^ mask : other;
  Int base = tile.lanes == warpLanes ? e.i32(0) : cursor.laneInWarp & ~(mask * stride);
  return block::ShuffleOp::create(e, state.getTypes(), state, (lane & mask) * stride + base)
      .getResult();
}

Collective::WarpScan Collective::scanInWarp(const States &elements, int column,
                                            bool needsPrefixes) {
  WarpScan scanned;
  Maybe running = nothing();
  for (int stripe = 0; stripe < tile.stripes; ++stripe) {
    Maybe run = nothing();
    for (int inRun = 0; inRun < tile.run; ++inRun)
      run = combine({run.state, run.exists & !isFirst(stripe, inRun)},
                    always(elements[getElement(stripe, inRun, column)]));
    Values inclusive = scanLanes(run.state);
    if (needsPrefixes)
      scanned.before.push_back(combine(running, {fromRank(inclusive, rank - 1), rank > 0}));
    bool isLast = stripe == tile.stripes - 1;
    running = combine(running, always(isLast ? inclusive : fromLastRank(inclusive)));
  }
  scanned.total = running.state;
  return scanned;
}

Collective::BlockScan Collective::scanInBlock(const States &warpTotals) {
  int columns = tile.columns;
  if (tile.warps * tile.blocks == 1 && !lookBack)
    return {SmallVector<Maybe>(columns, nothing()),
            llvm::map_to_vector<4>(warpTotals,
                                   [&](const Values &total) { return fromLastRank(total); })};
  Values flat;
  for (const Values &total : warpTotals)
    flat.append(total);
  SmallVector<Type> types(ValueRange(flat).getTypes());
  llvm::append_range(types, ValueRange(flat).getTypes());
  LookBackLink link = lookBack.value_or(LookBackLink());
  ValueRange results =
      block::ScanOp::create(e, types, combiner.getValue(), flat, columns, tile.warps,
                            tile.columnLanes, backward, link.slots, link.tile, link.tiles,
                            link.epoch, link.group, link.levels, tile.blocks)
          .getResult();
  Int exists = backward ? cursor.warp < tile.warps - 1 : cursor.warp > 0;
  if (lookBack)
    exists = exists | (link.tile > 0);
  if (tile.blocks > 1)
    exists = exists | !rankInCluster.equals(backward ? tile.blocks - 1 : 0);
  BlockScan scanned;
  size_t width = warpTotals.front().size();
  for (int column = 0; column < columns; ++column) {
    scanned.before.push_back({Values(results.slice(column * width, width)), exists});
    scanned.total.emplace_back(results.slice((columns + column) * width, width));
  }
  return scanned;
}

States Collective::scan(States elements, SmallVector<Maybe> &carries, bool exclusive,
                        function_ref<States()> afterWait) {
  SmallVector<WarpScan, 4> inWarp;
  States warpTotals;
  for (int column = 0; column < tile.columns; ++column)
    warpTotals.push_back(
        inWarp.emplace_back(scanInWarp(elements, column, /*needsPrefixes=*/true)).total);
  BlockScan inBlock = scanInBlock(warpTotals);
  elements = afterWait();

  SmallVector<Maybe> bases;
  for (auto [carry, before, total] : llvm::zip_equal(carries, inBlock.before, inBlock.total)) {
    bases.push_back(combine(carry, before));
    carry = combine(carry, always(total));
  }
  // Only one prefix per run waited for the other warps. The elements' own come from it again.
  for (int stripe = 0; stripe < tile.stripes; ++stripe)
    for (int column = 0; column < tile.columns; ++column) {
      Maybe start = combine(bases[column], inWarp[column].before[stripe]), prefix = start;
      for (int inRun = 0; inRun < tile.run; ++inRun) {
        if (Int restarts = isFirst(stripe, inRun); restarts.getConstant() != 0)
          prefix = {e.selectEach(restarts, start.state, prefix.state),
                    e.select(restarts, start.exists, prefix.exists)};
        Values &element = elements[getElement(stripe, inRun, column)];
        Maybe through = combine(prefix, always(element));
        element = exclusive ? prefix.state : through.state;
        prefix = through;
      }
    }
  return elements;
}

States Collective::reduceInOrder(const States &elements) {
  States warpTotals;
  for (int column = 0; column < tile.columns; ++column)
    warpTotals.push_back(scanInWarp(elements, column, /*needsPrefixes=*/false).total);
  return scanInBlock(warpTotals).total;
}

States Collective::reduceInThread(const States &elements) {
  States level = elements;
  // As a tree, which is more accurate than a chain and has more to do in parallel. Neighbours meet
  // first, so that few partial totals are alive at once.
  size_t columns = tile.columns;
  for (size_t distance = columns; distance < level.size(); distance *= 2)
    for (size_t i = 0; i + distance < level.size(); ++i)
      if (i / distance % 2 == 0 && i % distance < columns)
        level[i] = e.combine(combiner, level[i], level[i + distance]);
  level.truncate(tile.columns);
  return level;
}

States Collective::reduceAcrossThreads(const States &totals) {
  States warpTotals;
  for (const Values &total : totals)
    warpTotals.push_back(scanLanes(total));
  return scanInBlock(warpTotals).total;
}

} // namespace kernelfuse::schedule
