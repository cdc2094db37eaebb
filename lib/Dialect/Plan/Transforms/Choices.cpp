// Which schedule suits which sizes, along lines. docs/tuning.md gives the reasons.

#include "TileRules.h"
#include "kernelfuse/Support/Hardware.h"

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
      !fused.getDistributed() && (!lines || *lines >= busyThreads)) {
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

TileRules::Shape TileRules::shareEqually(Shape shape) const {
  int64_t length = getSpan(shape).getConstant().value_or(0), reach = shape.getLength();
  if (length % reach == 0 || (reach - length % reach) * 8 <= length)
    return shape;
  int &count = shape.staged || (shape.across && shape.stripes == 1) ? shape.run : shape.stripes;
  count = cutEqually(length, reach / count, count);
  while (shape.staged && getStagedRun(count) != count)
    ++count;
  return shape;
}

void TileRules::addWalkChoice(Choices &choices, Int guard, const Shape &shape) const {
  if (phases.allows(ScheduleKind::Walk) &&
      (fused.getSerial().empty() || fitsSharedMemory(shape, /*walks=*/true)))
    choices.push_back({guard, getSchedule(ScheduleKind::Walk, shape)});
}

void TileRules::addClusterChoices(Choices &choices, const Shape &full) const {
  int64_t most = options.tileBlocks > 0 ? std::min<int64_t>(options.tileBlocks, maxClusterBlocks)
                                        : maxClusterBlocks;
  // Several small blocks overlap their phases, where one large one waits at each.
  bool hasHalves = peelsInClusters() && full.threads == blockThreads;
  int step = hasManyPhases(phases) && !extent.length.getConstant() ? 4 : 2;
  for (int blocks = 2; hasHalves && blocks <= most; blocks *= step) {
    Shape half = full;
    half.threads /= 2;
    half.warps /= 2;
    half.blocks = blocks;
    choices.push_back(chooseRow(half));
  }
  auto add = [&](Shape shape, int least) {
    for (shape.blocks = least; shape.blocks <= most; shape.blocks *= 2)
      if (fitsSharedMemory(shape))
        choices.push_back(chooseRow(shape.residents > 0 ? shape : finish(shape)));
  };
  bool mayBeDeep = extent.length.getConstant() && threads == blockThreads;
  if (!mayBeDeep || (phases.getCollectives().size() < 3 && fused.getAxes().size() == 1))
    add(full, maxClusterBlocks / (hasHalves ? 1 : 2));
  if (mayBeDeep)
    add(getDeepShape(full), maxClusterBlocks / 2);
}

void TileRules::addLongLineChoices(Choices &choices, const Shape &full) const {
  if (!needsOneSweep() && allowsClusters() && !isBatched && !fused.hasComponents())
    addClusterChoices(choices, full);
  // Each phase repeats the code of all before it, so with many a tile only just keeps memory busy.
  Shape swept = full;
  if (hasManyPhases(phases) && !full.staged && !fused.hasComponents())
    swept.stripes = std::min(
        full.stripes, floorToPowerOfTwo(busyBytesPerThread / demands.widestBytes / full.run));
  // In one sweep look-back is as good, until there are so many lines that the last wave is no loss.
  int64_t enough = needsOneSweep() ? 4 * busyThreads : busyThreads / 4;
  // Where blocks may accumulate, they have little to do when they synchronize.
  Shape walked = swept;
  if (accumulates()) {
    enough = needsOneSweep() ? busyThreads : 2 * busyThreads;
    walked = needsOneSweep() ? getAccumulatingShape(swept) : swept;
    walked.grid = 0;
  }
  // With lines to spare, warps that synchronize with fewer others wait less.
  if (walked.staged && needsOneSweep() && walked.threads > looseThreads) {
    walked.threads = looseThreads;
    walked.warps = looseThreads / warpLanes;
  }
  // The states of many components would make a look-back or block-wide barriers too slow.
  // In a block of one warp, ptxas knows that all lanes have one line, and a loop gains a sixth.
  if (fused.hasComponents())
    addWalkChoice(choices, extent.lines >= busyThreads / 4 / warpLanes,
                  Tile{warpLanes, full.run, warpLanes});
  else
    addWalkChoice(choices, extent.lines >= std::max<int64_t>(enough / full.threads, 1),
                  shareEqually(walked));
  if (packing == Packing::Peeled && hasManyPhases(phases))
    return;
  choices.push_back(
      {host.boolean(true),
       getSchedule(ScheduleKind::LookBack, accumulates() ? getAccumulatingShape(swept)
                                                         : shareEqually(getLookBackShape(swept)))});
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
    // A block that is half empty holds as much shared memory, and has half the bytes in flight.
    if (!length && extent.lines.getConstant() != 1 && warps > 1 && needsOneSweep()) {
      Shape shorter = shape;
      shorter.run = getStagedRun(2 * shape.run / 3);
      if (shorter.run > shape.run / 2 && shorter.run < shape.run)
        choices.push_back(chooseRow(shorter));
    }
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
  int shortRun = run;
  // Runs are longer where a scan of the lanes costs as much as several elements do, or where
  // nothing is stored from them. Otherwise they are not, as each store then writes half of its
  // sectors.
  bool onlyAppends =
      demands.appends && llvm::all_of(fused.getOps<StoreOp>(),
                                      [&](Operation *store) { return phases.isPerLine(store); });
  if (fused.getAxes().size() == 1 &&
      (fused.hasComponents() || onlyAppends ||
       (vector && demands.combinerOps > expensiveOps && !phases.onlyCommutes())))
    run = std::min(elements, (fused.getSerial().empty() ? 2 : 4) * run);
  Choices choices;
  if (packing == Packing::Unaligned && addStagedChoices(choices, run))
    return choices;
  bool hasShortRows = !choices.empty();

  Shape full = getRowShape(unlimited, run, threads);
  // A second sweep costs more than a block that has its multiprocessor to itself.
  int mostThreads =
      needsOneSweep() || threads < blockThreads || fused.getDistributed() || peelsInClusters()
          ? threads
          : 2 * threads;
  if (peelsInClusters() && !needsOneSweep() && threads == blockThreads)
    mostThreads /= 2;
  // A row waits for no other block, so with several words to load it has time for short runs.
  int rowRun = hasWideState() && needsOneSweep() && !onlyAppends && demands.loadedBytes >= 8
                   ? shortRun
                   : run;
  Shape longest = getRowShape(unlimited, rowRun, mostThreads);
  if (!hasShortRows)
    choices = chooseByOptions(full);
  if (vector && needsOneSweep() && !isBatched && full.warps >= 4 && !fused.getDistributed() &&
      !fused.hasComponents()) {
    Shape small = getSmallShape(run);
    Int isSmall =
        extent.lines * extent.length <= smallBytes / std::max<int64_t>(demands.loadedBytes, 1);
    if (small.getLength() < full.getLength() && fitsSharedMemory(small))
      choices.push_back({isSmall & (extent.length > int64_t{2} * small.getLength()),
                         getSchedule(ScheduleKind::LookBack, small)});
  }
  // Where arithmetic is the limit, a warp that has its line to itself combines the least.
  if (packing == Packing::Packed && needsOneSweep() && demands.combinesByFunction && !isBatched &&
      !fused.getOps<ScanOp>().empty() && fused.getSerial().empty() && fused.getAxes().size() == 1) {
    Shape alone = Tile{warpLanes, std::min(elements, 2 * run), warpLanes};
    addWalkChoice(choices,
                  (extent.lines >= busyThreads / 16) &
                      (extent.length >= int64_t{4} * alone.getLength()),
                  alone);
  }
  if (!hasShortRows)
    addRowChoices(choices, rowRun, longest.getLength(), mostThreads);
  if (!isBatched || extent.lines.getConstant() != 1 || extent.length.getConstant() ||
      !needsOneSweep())
    choices.push_back(chooseRow(longest));
  addLongLineChoices(choices, full);
  return choices;
}

} // namespace kernelfuse::plan
