// Which schedule suits which sizes, where neighbours in memory are in different lines.

#include "TileRules.h"
#include "kernelfuse/Support/Hardware.h"

#include <numeric>

using namespace mlir;

namespace kernelfuse::plan {

/// For more than half of `most` columns. Past a lane for each, threads take several.
std::optional<TileRules::Shape> TileRules::getFewColumnShape(int most) const {
  if (most <= warpLanes)
    return getStagedShape(1, most, /*across=*/true);
  int64_t columns = host(fused.getSizes().back()).getConstant().value_or(most);
  // More lanes across need fewer shuffles, if they leave no more idle.
  int columnLanes = llvm::alignTo(columns, 8) % 16 == 0 ? 16 : 8;
  return getStagedShape(static_cast<int>(llvm::divideCeil(columns, columnLanes)), columnLanes,
                        /*across=*/true);
}

Choices TileRules::chooseForFewColumns() const {
  Choices choices;
  Int columns = host(fused.getSizes().back());
  // Wider rows than this do as well as vectors, if they are whole vectors.
  Int isNarrow = (columns * demands.widestBytes < int64_t{2} * sectorBytes) |
                 !(columns * demands.widestBytes % vectorBytes).equals(0);
  // In longer rows of wider elements, a tile's part is some sectors long without staging.
  int widest = demands.widestBytes < 4 && !hasWideState() ? 2 * warpLanes : warpLanes;
  for (int most = 2; most <= widest && needsOneSweep() && !phases.getCollectives().empty();
       most *= 2) {
    Int suits = (columns > most / 2) & (columns <= most) & isNarrow;
    if (suits.getConstant() == 0)
      continue;
    std::optional<Shape> shape = getFewColumnShape(most);
    if (!shape)
      break;
    for (Choice choice : chooseByOptions(*shape))
      choices.push_back({choice.guard & suits, choice.schedule});
    // A shorter line would leave most of the tile empty.
    choices.push_back({suits & (extent.length >= shape->getLength() / 2),
                       getSchedule(ScheduleKind::LookBack,
                                   accumulates() ? getAccumulatingShape(*shape) : *shape)});
  }
  return choices;
}

/// From the smallest group, which needs the most chains. A narrow tile has few, unless it is known.
void TileRules::addLookBackChoices(Choices &choices, Int guard, Shape shape,
                                   bool mayHaveManyChains) const {
  if (accumulates()) {
    choices.push_back({guard, getSchedule(ScheduleKind::LookBack, getAccumulatingShape(shape))});
    return;
  }
  if (shape.stripes == 1)
    shape = shareEqually(shape);
  bool varies = extent.lines.getConstant() || (mayHaveManyChains && needsOneSweep() && !isBatched);
  for (int64_t chains = varies ? 64 : 1; chains >= 1; chains /= 4) {
    shape.groups = getGroups(shape, chains);
    if (chains == 1 || shape.groups != getGroups(shape, chains / 4))
      choices.push_back({chains == 1 ? guard : guard & (extent.lines >= chains * shape.getLines()),
                         getSchedule(ScheduleKind::LookBack, shape)});
  }
}

/// For many lines of a known length and several phases. What each column costs between the phases
/// outweighs the elements, unless a thread has few columns and many rows.
void TileRules::addTallChoices(Choices &choices, int columns) const {
  constexpr int mostBytes = 256, mostColumns = 4, mostRun = 4;
  std::optional<int64_t> length = extent.length.getConstant();
  if (!vector || !length || demands.leastHeldBytes > 0 || !fused.getSerial().empty() ||
      fused.foldsInLanes() || !phases.onlyCommutes())
    return;
  columns = std::min(columns, mostColumns);
  int run = static_cast<int>(std::gcd<int64_t>(mostRun, *length));
  int64_t rows = std::min<int64_t>(mostBytes / std::max(demands.loadedBytes, demands.widestBytes),
                                   elementLimit) /
                 columns;
  for (int columnLanes = run > 1 ? 8 : 4;
       columnLanes * columns * demands.widestBytes >= sectorBytes && rows >= run; columnLanes /= 2)
    for (int warps = 1; warps * warpLanes <= std::min(threads, blockThreads / 2); warps *= 2) {
      Shape shape = Tile{std::max(warps, 2) * warpLanes,
                         run,
                         warpLanes / columnLanes,
                         1,
                         warps,
                         columns,
                         columnLanes,
                         true};
      int64_t stripes = llvm::divideCeil(std::max<int64_t>(*length, 1), shape.getLength());
      if (stripes * run > rows || !fitsSharedMemory(shape))
        continue;
      shape.stripes = static_cast<int>(stripes);
      shape.reloads = shape.getElements() > heldElements;
      shape.residents = blockThreads / shape.threads;
      choices.push_back({extent.lines >= busyThreads / 4 / shape.threads * shape.getLines(),
                         getSchedule(ScheduleKind::Row, shape)});
      return;
    }
}

Choices TileRules::chooseAcrossLines() const {
  // This is rare: only where folding has removed the collectives that the region was made for.
  if (phases.getCollectives().empty())
    return vector ? Choices() : chooseAlongLines();
  int stateWords = fused.hasComponents() ? demands.allStateWords : demands.stateWords;
  int columns =
      vector
          ? std::min(
                width,
                floorToPowerOfTwo(
                    (fused.hasComponents() || demands.widestBytes != 2 || stateWords > 3 ? 8 : 16) /
                    stateWords))
          : 1;
  Int inner = host(fused.getSizes()[phases.lineDimensions.back()]);
  // A warp holds all the components that are folded in lanes, and no vector lies across their end.
  int leastLanes = 1;
  if (fused.foldsInLanes()) {
    int64_t padded = *inner.getConstant();
    for (WithinOp bound : fused.getOps<WithinOp>())
      if (int64_t end = host(bound.getTo()).getConstant().value_or(1);
          bound.getDimension() == phases.lineDimensions.back() && end > 1)
        columns = std::gcd(columns, end);
    columns = std::clamp<int64_t>(columns, llvm::divideCeil(padded, warpLanes), padded);
    leastLanes = static_cast<int>(padded / columns);
    inner = host.product(fused.getSizes().drop_front(fused.getAxes().back() + 1));
  }
  inner = inner / columns;
  int rows = std::max(heldElements / columns / (!vector && hasManyPhases(phases) ? 2 : 1), 1);
  // A known length is cut into equal parts.
  if (std::optional<int64_t> length = extent.length.getConstant())
    rows = cutEqually(*length, 1, rows);
  Shape alone = Tile{std::min(looseThreads, threads), rows, 1, 1, 1, columns, warpLanes, true};
  // A short run would fetch each sector of a transposed view in several steps.
  Shape walking = alone;
  if (loadsAlongLines() && fused.getSerial().empty() && !fused.foldsInLanes()) {
    walking.lanes = std::min(floorToPowerOfTwo(sectorBytes / 2 / rows), 8);
    walking.columnLanes = warpLanes / walking.lanes;
  }

  // A tile is a cache line wide, unless a third of its lanes would be idle.
  SmallVector<std::pair<Int, Shape>> shapes;
  int widest = std::min<int>(
      vector ? floorToPowerOfTwo(cacheLineBytes / (columns * demands.widestBytes)) : warpLanes,
      vector && hasWideState() ? warpLanes / 2 : warpLanes);
  bool takesOne = !vector && hasManyPhases(phases);
  for (int columnLanes = widest; columnLanes > leastLanes && !takesOne; columnLanes /= 2) {
    Int suits = inner.ceilDiv(columnLanes) * (int64_t{2} * columnLanes) <= inner * 3;
    // Nothing waits for a narrow tile that accumulates.
    if (accumulates() && vector && columnLanes > 2)
      suits = inner.ceilDiv(columnLanes) * (int64_t{7} * columnLanes) <= inner * 8;
    // Single elements make small tiles, so several chains count for more than a row past a sector.
    if (!vector && !accumulates() && columnLanes > 8 &&
        columnLanes * demands.widestBytes > sectorBytes)
      suits = suits & (extent.lines >= int64_t{4} * columnLanes);
    shapes.emplace_back(suits, getColumnShape(columns, columnLanes));
  }
  shapes.emplace_back(host.boolean(true), getColumnShape(columns, takesOne ? 4 : leastLanes));
  // A tile of many lines has small groups, and so needs several chains.
  auto &[suitsWidest, widestShape] = shapes.front();
  int64_t chains =
      std::min<int64_t>(getTilesAtOnce(widestShape) / getGroups(widestShape, 1).getReach(), 8);
  if (vector && shapes.size() > 1 && chains > 1 && !accumulates() && needsOneSweep())
    suitsWidest = suitsWidest & (extent.lines >= chains * widestShape.getLines());

  Choices choices = chooseByOptions(shapes.front().second);
  choices.push_back(chooseRow(alone));
  if (!needsOneSweep()) {
    addTallChoices(choices, columns);
    Int earlier = host.boolean(false);
    for (const auto &[suits, shape] : shapes) {
      // A known length takes no more warps than it fills.
      for (int warps = 2; warps < shape.warps && extent.length.getConstant(); warps *= 2) {
        Shape fewer = shape;
        fewer.warps = warps;
        fewer.threads = warps * warpLanes;
        fewer.residents = 0;
        choices.push_back({suits & !earlier & (extent.length <= fewer.getLength()),
                           getSchedule(ScheduleKind::Row, fewer)});
      }
      choices.push_back({suits & !earlier & (extent.length <= shape.getLength()),
                         getSchedule(ScheduleKind::Row, shape)});
      earlier = earlier | suits;
    }
  }
  addWalkChoice(choices,
                (extent.lines >= busyThreads / 2 * columns) | (extent.length <= 4 * rows) |
                    ((extent.lines >= busyThreads / 8 * columns) &
                     (extent.length <= shapes.front().second.getLength() / 2)),
                walking);
  if (fused.hasComponents() || fused.foldsInLanes()) {
    int lanes = std::min(warpLanes / leastLanes, 4);
    Shape sector = Tile{alone.threads,
                        fused.foldsInLanes() ? rows : std::min(rows, 4),
                        lanes,
                        1,
                        1,
                        columns,
                        warpLanes / lanes,
                        true};
    addWalkChoice(choices, extent.lines >= busyThreads / 4 / sector.lanes * columns, sector);
  }
  for (const auto &[suits, shape] : shapes)
    addLookBackChoices(choices, suits, shape, vector && shape.columnLanes == widest);
  return choices;
}

} // namespace kernelfuse::plan
