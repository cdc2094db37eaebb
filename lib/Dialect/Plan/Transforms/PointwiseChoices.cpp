// The tiles of elementwise regions that run along one of their dimensions.

#include "TileRules.h"
#include "kernelfuse/Support/Hardware.h"

#include <numeric>

using namespace mlir;

namespace kernelfuse::plan {

static constexpr int mostTurnedViews = 4;

/// A shorter line would leave most of the tile empty.
Choices TileRules::choosePointwise(const Shape &shape, Int guard) const {
  Choices choices = chooseByOptions(shape);
  choices.push_back({guard & (extent.length >= shape.getLength() / 2),
                     getSchedule(ScheduleKind::Pointwise, shape)});
  return choices;
}

/// Each thread holds a square, which it can move along either side. A warp then covers whole
/// sectors in both directions, with no exchange through shared memory. A known size may cut a side
/// of the square short.
Choices TileRules::chooseForTransposing() const {
  constexpr int mostSide = 8, mostLanes = 8, shortRow = 512;
  int side = std::min(width, mostSide), count = std::min(threads, looseThreads);
  std::optional<int64_t> length = extent.length.getConstant(),
                         row = host(fused.getSizes().back()).getConstant();
  int run = std::gcd(side, length.value_or(0)), columns = std::gcd(side, row.value_or(0));
  // What is broadcast may take a register for each row or column.
  bool isBroadcasting = llvm::count_if(fused.getOps<LoadOp>(), [](LoadOp load) {
                          return getView(load)->isBroadcast();
                        }) > 1;
  int squares = demands.streams > 2 || isBroadcasting || 2 * side * side > elementLimit ? 1 : 2;
  Shape shape = Tile{count, run, 2, squares, count / warpLanes, columns, 1, true};
  if (length && columns < side) {
    shape.lanes = columns == 1 ? 1 : 2;
    int most = isBroadcasting ? 1 : std::max(squares * side * side / 2 / (run * columns), 1);
    if (*length <= int64_t{run} * shape.lanes * most * shape.warps / 2)
      shape.warps = 1;
    shape.stripes = cutEqually(*length, int64_t{run} * shape.lanes * shape.warps, 2 * most);
  } else if (length && *length <= (squares == 1 ? shortRow : run * mostLanes)) {
    shape.lanes = std::clamp<int>(llvm::PowerOf2Ceil(*length / run), 2, mostLanes);
    shape.warps = shape.stripes = 1;
  } else if (length &&
             (run < side || row.value_or(INT64_MAX) <= std::min<int64_t>(*length, shortRow))) {
    // Short rows lie end to end, so it is the lines that need long stretches, or all of one.
    shape.lanes = mostLanes;
    shape.threads = std::min<int64_t>(*length > warpLanes * mostLanes ? 2 * count : count, threads);
    shape.warps = std::min<int>(shape.threads / warpLanes,
                                llvm::PowerOf2Ceil(llvm::divideCeil(*length, run * mostLanes)));
    shape.threads = shape.warps > 1 ? shape.warps * warpLanes : shape.threads;
    int64_t whole = llvm::divideCeil(*length, int64_t{run} * mostLanes * shape.warps);
    bool fits =
        whole * run * columns <= std::min(squares * 2 * side * side, std::min(elementLimit, 128));
    shape.stripes = fits ? static_cast<int>(whole) : run == 1 ? 2 : 1;
  }
  shape.columnLanes = warpLanes / shape.lanes;
  if (run * columns == 1 || (options.tileElements == 0 && shape.getElements() > elementLimit))
    return {};
  Int isWhole = (extent.length % run).equals(0);
  Choices choices = choosePointwise(shape, isWhole);
  // Odd rows of too many views to turn: only the views that lie along the axis move as vectors.
  if (!row && run > 1 && demands.views > mostTurnedViews)
    choices.append(choosePointwise(Tile{count, run, 1, 4, 1, 1, warpLanes, true}, isWhole));
  return choices;
}

/// Each warp holds a square, and each of its threads one column of that.
Choices TileRules::chooseForTurning() const {
  Shape shape = Tile{.threads = std::min(threads, looseThreads),
                     .run = warpLanes,
                     .columnLanes = warpLanes,
                     .across = true};
  if (!fitsSharedMemory(shape) || demands.views > mostTurnedViews ||
      (options.tileElements == 0 && shape.getElements() > elementLimit))
    return {};
  return {{(extent.length >= warpLanes / 2) & (host(fused.getSizes().back()) >= warpLanes),
           getSchedule(ScheduleKind::Pointwise, shape)}};
}

/// A thread takes several rows, and loads and computes once what they share. That stays in
/// registers, so much of it halves the columns.
Choices TileRules::chooseForSharedColumns(int64_t sharedBytes) const {
  int count = std::min(threads, looseThreads);
  int columns = sharedBytes >= vectorBytes && width > 4 ? width / 2 : width;
  int rows = std::min(demands.streams > 1 ? 4 : 8, elementLimit / columns);
  Choices choices;
  // The widest tile that leaves few lanes idle.
  for (int columnLanes = warpLanes; columnLanes >= 2 && rows > 1;
       columnLanes /= extent.lines.getConstant() ? 2 : 8) {
    Shape shape = Tile{count,       rows, warpLanes / columnLanes, 1, count / warpLanes, columns,
                       columnLanes, true};
    int64_t lines = shape.getLines();
    choices.append(
        choosePointwise(shape, extent.lines.ceilDiv(lines) * (lines * 7) <= extent.lines * 8));
  }
  return choices;
}

/// A thread takes several vectors of one row, and loads and computes once what they share.
Choices TileRules::chooseForSharedRows() const {
  std::optional<int64_t> length = extent.length.getConstant();
  int most = std::min(4, elementLimit / width);
  Choices choices;
  // The widest tile that leaves few lanes idle.
  for (int lanes = warpLanes; lanes >= 8 && most > 1; lanes /= length ? 2 : 4) {
    Shape shape = Tile{std::min(threads, looseThreads), width, lanes, most / 2};
    if (length)
      shape.stripes = cutEqually(*length, int64_t{lanes} * width, most);
    int64_t reach = shape.getLength();
    if (shape.stripes > 1)
      choices.append(
          choosePointwise(shape, extent.length.ceilDiv(reach) * (reach * 3) <= extent.length * 4));
  }
  return choices;
}

/// Each warp takes part of one row, so its addresses differ by constants. Narrow elements are
/// peeled or staged, as single stores of those would mostly be parts of sectors.
Choices TileRules::chooseForOddRows() const {
  constexpr int mostElements = 8, longestStagedBytes = 36;
  if (vector) {
    Shape peeled =
        Tile{std::min(threads, looseThreads), width, warpLanes, std::max(elements / width, 2)};
    return width > 1 && peeled.getElements() <= elementLimit
               ? choosePointwise(peeled, extent.length >= int64_t{2} * peeled.getLength())
               : Choices();
  }
  std::optional<Shape> staged = getStagedShape(1, 1, /*across=*/false);
  Shape shape = Tile{.threads = std::min(threads, looseThreads),
                     .lanes = warpLanes,
                     .stripes = std::min(elements, mostElements)};
  bool isNarrow = demands.widestBytes * (fused.getOps<WithinOp>().empty() ? 1 : 2) < 4;
  bool stages = options.schedule.empty() ? isNarrow : options.staged != 0;
  Choices choices;
  auto add = [&](Shape own) {
    int &count = own.staged ? own.run : own.stripes;
    if (std::optional<int64_t> length = extent.length.getConstant())
      count = cutEqually(*length, warpLanes, count);
    while (own.staged && getStagedRun(count) != count)
      ++count;
    choices.append(choosePointwise(own, extent.length >= (own.staged ? 8 : 2) * warpLanes));
  };
  if (staged && stages) {
    staged->threads = shape.threads;
    staged->warps = 1;
    staged->reloads = false;
    staged->run = std::min<int>(staged->run, longestStagedBytes / demands.widestBytes);
    add(*staged);
  }
  if (choices.empty() || extent.length.getConstant())
    add(shape);
  return choices;
}

} // namespace kernelfuse::plan
