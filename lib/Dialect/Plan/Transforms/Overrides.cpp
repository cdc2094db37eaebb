// The schedule that options ask for, in place of the one that the rules would choose.

#include "TileRules.h"

#include "kernelfuse/Support/Hardware.h"

using namespace mlir;

namespace kernelfuse::plan {

Choices TileRules::chooseByOptions(Shape shape) const {
  std::optional<ScheduleKind> kind = symbolizeScheduleKind(options.schedule);
  if (!kind || (kind == ScheduleKind::Pointwise) != phases.getCollectives().empty() ||
      (kind != ScheduleKind::LookBack && !phases.allows(*kind)) ||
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
    shape.run = choose(options.run, shape.run);
  if (shape.across && !shape.staged) {
    shape.columns = vector ? choose(options.columns, shape.columns) : 1;
    shape.columnLanes = choose(options.columnLanes, shape.columnLanes);
  } else if (shape.across && options.columnLanes > 0) {
    // A staged tile must still take all the columns.
    int64_t all = host(fused.getSizes().back()).getConstant().value_or(shape.getLines());
    shape.columnLanes = choose(options.columnLanes, shape.columnLanes);
    shape.columns = static_cast<int>(llvm::divideCeil(all, shape.columnLanes));
    if (std::optional<Shape> own =
            getStagedShape(shape.columns, shape.columnLanes, /*across=*/true))
      shape.run = choose(options.run, own->run);
  }
  shape.lanes = choose(options.lanes, warpLanes / std::max(shape.columnLanes, 1));
  shape.warps = choose(
      options.warps, shape.lanes * shape.columnLanes == warpLanes ? shape.threads / warpLanes : 1);
  bool isRow = kind == ScheduleKind::Row;
  if (isRow && allowsClusters() && !shape.across && shape.threads == shape.warps * shape.lanes)
    shape.blocks = choose(options.blocks, 1);
  if (isRow && shape.warps == 1 && shape.blocks == 1 && !shape.staged)
    shape.repeats = choose(options.repeats, 1);
  shape.reloads = choose(options.reloads, shape.reloads) != 0;
  shape.residents = choose(options.residents, shape.residents);
  shape.groups = {choose(options.group, 0), choose(options.levels, 0)};
  shape.grid = kind == ScheduleKind::LookBack && accumulates() ? choose(options.grid, 0) : 0;

  // A walk cannot run a loop whose carries do not fit.
  if (kind == ScheduleKind::Walk && shape.lanes > 0 && fitsSharedMemory(shape) &&
      !fitsSharedMemory(shape, /*walks=*/true))
    return {};
  ScheduleAttr schedule = getSchedule(*kind, shape);
  if (schedule && (!fitsSharedMemory(shape) || shape.getElements() > 1024 / shape.repeats)) {
    fused.emitError(
        "the tuning cannot be met: the tile is too large; ask for fewer columns or elements");
    schedule = nullptr;
  }
  return {{schedule && isRow ? getSpan(shape) <= int64_t{shape.getLength()} * shape.blocks
                             : host.boolean(true),
           schedule}};
}

} // namespace kernelfuse::plan
