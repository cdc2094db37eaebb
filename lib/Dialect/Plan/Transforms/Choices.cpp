// Which schedule suits which sizes. docs/tuning.md gives the reasons.

#include "TileRules.h"
#include "kernelfuse/Support/Hardware.h"

#include <numeric>

using namespace mlir;

namespace kernelfuse::plan {

/// A line of more runs than any tile has.
static constexpr int unlimited = 1 << 20;
/// Up to so many bytes loaded, latency counts, and tiles are small.
static constexpr int64_t smallBytes = 8 << 20;

/// A known length takes no more than it fills. Threads that would have little to load take several
/// tiles.
Choice TileRules::chooseRow(Shape shape) const {
  int64_t reach = int64_t{shape.getLength()} * shape.blocks;
  if (std::optional<int64_t> length = getSpan(shape).getConstant(); length && *length <= reach) {
    int &count = shape.staged ? shape.run : shape.stripes;
    count = static_cast<int>(std::max<int64_t>(llvm::divideCeil(*length, reach / count), 1));
    while (shape.staged && getStagedRun(count) != count)
      ++count;
  }
  std::optional<int64_t> lines = extent.lines.getConstant();
  if (shape.warps == 1 && shape.blocks == 1 && !shape.staged && !fused.hasComponents() &&
      !fused.getDealt() && (!lines || *lines >= busyThreads)) {
    int64_t bytes = std::max(demands.loadedBytes, demands.widestBytes);
    shape.repeats = floorToPowerOfTwo(std::min<int64_t>(busyBytesPerThread / bytes, heldElements) /
                                      shape.getElements());
  }
  return {getSpan(shape) <= reach, getSchedule(ScheduleKind::Row, shape)};
}

/// Classes of length, up to but not with the `longest`.
void TileRules::addRowChoices(Choices &choices, int run, int longest, int mostThreads) const {
  std::optional<int64_t> lines = extent.lines.getConstant(), length = extent.length.getConstant();
  // In a batch each class is a launch, so members of one line take as few as they can.
  if (isBatched && lines == 1 && !length)
    return;
  // Few lines cannot fill the chip, so they need few classes. Nor do the slow paths.
  if (lines && *lines * threads < busyThreads && !length) {
    if (256 * run < longest)
      choices.push_back(chooseRow(getRowShape(256, run, mostThreads)));
    return;
  }
  if (packing == Packing::Peeled) {
    for (int vectors = 256; vectors * run < longest; vectors *= length ? 2 : 4)
      choices.push_back(chooseRow(getRowShape(vectors, run, mostThreads)));
    return;
  }
  for (int shorter = 2; vector && shorter < run; shorter *= 2) {
    choices.push_back(chooseRow(getRowShape(1, shorter, mostThreads)));
    choices.back().guard =
        shorter < width ? extent.length.equals(shorter) : extent.length <= shorter;
  }
  int step = vector || length ? 2 : packing == Packing::Unaligned ? 4 : 16;
  for (int vectors = 1; vectors * run < longest; vectors *= step)
    choices.push_back(chooseRow(getRowShape(vectors, run, mostThreads)));
}

void TileRules::addWalkChoice(Choices &choices, Int guard, const Shape &shape) const {
  if (phases.allows(ScheduleKind::Walk) &&
      (fused.getSerial().empty() || fitsSharedMemory(shape, /*walks=*/true)))
    choices.push_back({guard, getSchedule(ScheduleKind::Walk, shape)});
}

void TileRules::addLongLineChoices(Choices &choices, const Shape &full) const {
  if (!needsOneSweep() && allowsClusters() && !isBatched && !fused.hasComponents()) {
    int64_t most = options.tileBlocks > 0 ? std::min<int64_t>(options.tileBlocks, maxClusterBlocks)
                                          : maxClusterBlocks;
    // Several small blocks overlap their phases, where one large one waits at each.
    for (int blocks = 2; peelsInClusters() && full.threads == blockThreads && blocks <= most;
         blocks *= hasManyPhases(phases) && !extent.length.getConstant() ? 4 : 2) {
      Shape half = full;
      half.threads /= 2;
      half.warps /= 2;
      half.blocks = blocks;
      choices.push_back(chooseRow(half));
    }
    for (int blocks = maxClusterBlocks / 2; blocks <= most; blocks *= 2) {
      Shape cluster = full;
      cluster.blocks = blocks;
      if (fitsSharedMemory(cluster))
        choices.push_back(chooseRow(finish(cluster)));
    }
    // Even blocks that have their multiprocessors to themselves beat a sweep for each phase.
    if (Shape largest = getRowShape(unlimited, full.run, 2 * threads);
        most == maxClusterBlocks && extent.length.getConstant() && threads == blockThreads) {
      largest.blocks = maxClusterBlocks;
      if (largest.getLength() > full.getLength() && fitsSharedMemory(largest))
        choices.push_back(chooseRow(largest));
    }
  }
  // Each phase repeats the code of all before it, so with many a tile only just keeps memory busy.
  Shape swept = full;
  if (hasManyPhases(phases) && !full.staged && !fused.hasComponents())
    swept.stripes = std::min(
        full.stripes, floorToPowerOfTwo(busyBytesPerThread / demands.widestBytes / full.run));
  // In one sweep look-back is as good, until there are so many lines that the last wave is no loss.
  int64_t enough = needsOneSweep() ? 4 * busyThreads : busyThreads / 4;
  // Where blocks may accumulate, they have little to do when they meet.
  Shape walked = swept;
  if (accumulates()) {
    enough = needsOneSweep() ? busyThreads : 2 * busyThreads;
    walked = needsOneSweep() ? getAccumulatingShape(swept) : swept;
    walked.grid = 0;
  }
  // The states of many components are too much to hand on, or to meet at barriers for.
  // In a block of one warp, ptxas knows that all lanes have one line, and a loop gains a sixth.
  if (fused.hasComponents())
    addWalkChoice(choices, extent.lines >= busyThreads / 4 / warpLanes,
                  Tile{warpLanes, full.run, warpLanes});
  else
    addWalkChoice(choices, extent.lines >= std::max<int64_t>(enough / full.threads, 1), walked);
  if (packing == Packing::Peeled && hasManyPhases(phases))
    return;
  choices.push_back({host.boolean(true),
                     getSchedule(ScheduleKind::LookBack, accumulates() ? getAccumulatingShape(swept)
                                                                       : getLookBackShape(swept))});
}

/// Gives whether they suit every length.
bool TileRules::addStagedChoices(Choices &choices, int run) const {
  std::optional<Shape> full = getStagedShape(1, 1, /*across=*/false);
  if (!full)
    return false;
  choices = chooseByOptions(*full);
  // A line that fills a fraction of a warp is not worth a copy.
  addRowChoices(choices, run, full->getLength() / full->warps / 2, threads);
  std::optional<int64_t> length = extent.length.getConstant();
  for (int warps = 1; warps <= full->warps && (!isBatched || length); warps *= 2) {
    Shape shape = *full;
    shape.warps = warps;
    shape.threads = warps > 1 ? warps * warpLanes : std::min(looseThreads, threads);
    if (length || extent.lines.getConstant() != 1 || warps == full->warps)
      choices.push_back(chooseRow(shape));
  }
  if (needsOneSweep())
    addLongLineChoices(choices, *full);
  return needsOneSweep();
}

Choices TileRules::chooseAlongLines() const {
  if (phases.getCollectives().empty()) {
    Choices choices = chooseByOptions(getPointwiseShape());
    choices.push_back(
        {host.boolean(true), getSchedule(ScheduleKind::Pointwise, getPointwiseShape())});
    return choices;
  }
  // Element by element, a run must not cross from one axis to the next.
  int run = vector ? width : (fused.getAxes().size() > 1 ? 1 : std::min(width, 4));
  // Runs are longer where a scan of the lanes costs as much as several elements do, or where
  // nothing is stored from them. Otherwise they are not, as each store then writes half of its
  // sectors.
  bool onlyAppends =
      demands.appends && llvm::all_of(fused.getOps<StoreOp>(),
                                      [&](Operation *store) { return phases.isPerLine(store); });
  if (fused.getAxes().size() == 1 &&
      (fused.hasComponents() || onlyAppends ||
       (vector && demands.combinerOps > dearOps && !phases.onlyCommutes())))
    run = std::min(elements, (fused.getSerial().empty() ? 2 : 4) * run);
  Choices choices;
  if (packing == Packing::Unaligned && addStagedChoices(choices, run))
    return choices;
  bool hasShortRows = !choices.empty();

  Shape full = getRowShape(unlimited, run, threads);
  // A second sweep costs more than a block that has its multiprocessor to itself.
  int mostThreads =
      needsOneSweep() || threads < blockThreads || fused.getDealt() || peelsInClusters()
          ? threads
          : 2 * threads;
  if (peelsInClusters() && !needsOneSweep() && threads == blockThreads)
    mostThreads /= 2;
  Shape longest = getRowShape(unlimited, run, mostThreads);
  if (!hasShortRows)
    choices = chooseByOptions(full);
  if (vector && needsOneSweep() && !isBatched && full.warps >= 4 && !fused.getDealt() &&
      !fused.hasComponents()) {
    Shape small = getSmallShape(run);
    Int isSmall =
        extent.lines * extent.length <= smallBytes / std::max<int64_t>(demands.loadedBytes, 1);
    if (small.getLength() < full.getLength() && fitsSharedMemory(small))
      choices.push_back({isSmall & (extent.length > int64_t{2} * small.getLength()),
                         getSchedule(ScheduleKind::LookBack, small)});
  }
  if (!hasShortRows)
    addRowChoices(choices, run, longest.getLength(), mostThreads);
  if (!isBatched || extent.lines.getConstant() != 1 || extent.length.getConstant() ||
      !needsOneSweep())
    choices.push_back(chooseRow(longest));
  addLongLineChoices(choices, full);
  return choices;
}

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
  int widest = demands.widestBytes < 4 ? 2 * warpLanes : warpLanes;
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
  // A known length is cut into equal parts, where the last would be mostly empty.
  if (int64_t length = extent.length.getConstant().value_or(0), reach = shape.getLength();
      shape.stripes == 1 && length > 0 && length % reach > 0 &&
      (reach - length % reach) * 8 > length)
    shape.run = static_cast<int>(
        llvm::divideCeil(length, llvm::divideCeil(length, reach) * (reach / shape.run)));
  bool varies = extent.lines.getConstant() || (mayHaveManyChains && needsOneSweep() && !isBatched);
  for (int64_t chains = varies ? 64 : 1; chains >= 1; chains /= 4) {
    shape.groups = getGroups(shape, chains);
    if (chains == 1 || shape.groups != getGroups(shape, chains / 4))
      choices.push_back({chains == 1 ? guard : guard & (extent.lines >= chains * shape.getLines()),
                         getSchedule(ScheduleKind::LookBack, shape)});
  }
}

Choices TileRules::chooseAcrossLines() const {
  // This is rare: only where folding has removed the collectives that the region was made for.
  if (phases.getCollectives().empty())
    return vector ? Choices() : chooseAlongLines();
  int stateWords = fused.hasComponents() ? demands.allStateWords : demands.stateWords;
  int columns =
      vector
          ? std::min(width,
                     floorToPowerOfTwo(
                         (fused.hasComponents() || demands.widestBytes != 2 ? 8 : 16) / stateWords))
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
    rows = *length > 0 ? llvm::divideCeil(*length, llvm::divideCeil(*length, rows)) : 1;
  Shape alone = Tile{std::min(looseThreads, threads), rows, 1, 1, 1, columns, warpLanes, true};

  // A tile is a cache line wide, unless a third of its lanes would be idle.
  SmallVector<std::pair<Int, Shape>> shapes;
  int widest = std::min<int>(
      vector ? floorToPowerOfTwo(cacheLineBytes / (columns * demands.widestBytes)) : warpLanes,
      warpLanes);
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
                alone);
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
