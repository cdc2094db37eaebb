// The schedule that options ask for, in place of the one that the rules would choose.

#include "Tiles.h"

#include "kernelfuse/Support/Limits.h"

using namespace mlir;

namespace kernelfuse::plan {

Choices TileRules::chooseByOptions(Shape shape) const {
  std::optional<ScheduleKind> kind = symbolizeScheduleKind(options.schedule);
  if (!kind || (kind == ScheduleKind::Pointwise) != phases.getCollectives().empty() ||
      (kind == ScheduleKind::Walk && phases.mixesDirections()) ||
      (shape.staged && kind != ScheduleKind::Row && !needsOneSweep()))
    return {};
  auto choose = [](int64_t asked, int own) {
    constexpr int64_t beyondAnyTile = 2048;
    return asked < 0 ? own : static_cast<int>(std::min(asked, beyondAnyTile));
  };
  if ((options.staged != 0) != shape.staged)
    return {};
  shape.threads = choose(options.threads, shape.threads);
  shape.stripes = choose(options.stripes, shape.stripes);
  if (vector || shape.across || fused.getAxes().size() == 1)
    shape.run = choose(options.runLength, shape.run);
  if (shape.across && !shape.staged) {
    shape.columns = vector ? choose(options.columns, shape.columns) : 1;
    shape.columnLanes = choose(options.columnLanes, shape.columnLanes);
  }
  shape.lanes = choose(options.lanes, warpLanes / std::max(shape.columnLanes, 1));
  shape.warps = choose(
      options.warps, shape.lanes * shape.columnLanes == warpLanes ? shape.threads / warpLanes : 1);
  bool isRow = kind == ScheduleKind::Row;
  if (isRow && target.hasClusters && !shape.across && shape.threads == shape.warps * shape.lanes)
    shape.blocks = choose(options.blocks, 1);
  if (isRow && shape.warps == 1 && shape.blocks == 1 && !shape.staged)
    shape.repeats = choose(options.repeats, 1);
  shape.reloads = choose(options.reloads, shape.reloads) != 0;

  auto refuse = [&] { return fused.emitError("the tuning cannot be met: "); };
  auto tile = TileAttr::getChecked(refuse, host.getContext(), shape.threads, shape.run, shape.lanes,
                                   shape.stripes, shape.warps, shape.columns, shape.columnLanes,
                                   shape.across, vector, shape.staged, shape.blocks, shape.repeats);
  if (tile && (!fitsSharedMemory(shape) || shape.getElements() > 1024 / shape.repeats)) {
    refuse() << "the tile is too large; ask for fewer columns or elements";
    tile = nullptr;
  }
  ScheduleAttr schedule;
  if (tile) {
    int prefetch = getPrefetch(*kind, shape);
    schedule = ScheduleAttr::getChecked(
        refuse, host.getContext(), *kind, tile, prefetch,
        choose(options.residents, getResidents(*kind, shape)),
        std::max(choose(options.group, getGroup(shape, 1)), warpLanes / shape.getLines()),
        target.hasBulkPrefetch && options.bulk != 0, shape.reloads, streamsLoads(*kind, shape),
        options.streamStores != 0);
  }
  return {{schedule && isRow ? extent.length <= int64_t{shape.getLength()} * shape.blocks
                             : host.boolean(true),
           schedule}};
}

} // namespace kernelfuse::plan
