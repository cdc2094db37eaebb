// The rules that choose schedules and tiles. docs/architecture.md gives the reasons.

#include "Tiles.h"

#include "kernelfuse/Support/Limits.h"

#include <bit>

using namespace mlir;

namespace kernelfuse::plan {

/// A thread holds half of its 64 registers in elements; two blocks of 512 share a multiprocessor.
static constexpr int heldBytesPerThread = 128, baseRegisters = leastRegisters, blockThreads = 512;
/// What a thread may load and expect to find in L1 again.
static constexpr int cachedBytesPerThread = 160;
/// Where nothing waits, so many bytes in flight for each thread keep memory busy.
static constexpr int busyBytesPerThread = 32;
/// For kernels whose warps never meet.
static constexpr int looseThreads = 128;
/// Unrolling stops here, as compile time grows faster than the code.
static constexpr int unrolledOps = 4096;
/// With more views than this, one access to each keeps memory busy.
static constexpr int unrolledViews = 16;
static constexpr int64_t defaultPrefetchBytes = 8 << 20;
static constexpr int cacheLineBytes = 128;

static int floorToPowerOfTwo(int64_t value) {
  return static_cast<int>(
      std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(value, 1, 1 << 30))));
}

TileRules::TileRules(FusedOp fused, const Phases &phases, Packing packing, bool isBatched,
                     const Architecture &target, const KernelChooseVariantsOptions &options,
                     Emitter &host)
    : fused(fused), phases(phases), packing(packing), vector(packing == Packing::Aligned),
      isBatched(isBatched), target(target), options(options), host(host),
      extent(getExtent(fused, phases, host)), demands(fused, phases, vector) {
  width = static_cast<int>(vectorBytes / demands.widestBytes);
  if (!phases.getCollectives().empty())
    heldElements =
        floorToPowerOfTwo((fused.getUnrolled() ? 2 : 1) * heldBytesPerThread /
                          std::max({demands.heldBytes, demands.loadedBytes, int64_t{4}}));
  else if (demands.views > unrolledViews)
    heldElements = vector ? width : 1;
  else
    heldElements = std::max(
        floorToPowerOfTwo(busyBytesPerThread / std::max(demands.loadedBytes, demands.widestBytes)),
        vector ? width : 4);
  elements = heldElements;
  if (!phases.getCollectives().empty() && !fused.getUnrolled() && packing != Packing::Strided) {
    int64_t cached = cachedBytesPerThread / std::max(demands.loadedBytes, demands.widestBytes);
    int64_t held = heldBytesPerThread / std::max<int64_t>(demands.leastHeldBytes, vector ? 1 : 2);
    elements = std::max(elements, floorToPowerOfTwo(std::min(cached, held)));
  }
  elementLimit = floorToPowerOfTwo(unrolledOps / demands.ops);
  if (options.tileElements > 0) {
    elementLimit = std::min(elementLimit, floorToPowerOfTwo(options.tileElements));
    // Both shrink alike, so that small tiles reload where large ones would.
    heldElements = std::max(heldElements * std::min(elements, elementLimit) / elements, 1);
  }
  elements = std::min(elements, elementLimit);
  width = std::min(width, elements);

  threads = demands.stateWords > 8 ? blockThreads / 2 : blockThreads;
  if (fused.getUnrolled())
    threads = looseThreads;
  if (options.tileThreads > 0)
    threads = std::clamp(floorToPowerOfTwo(options.tileThreads), warpLanes, threads);
  busyThreads = options.busyThreads > 0 ? options.busyThreads
                                        : int64_t{target.multiprocessors} * 2 * blockThreads;
}

bool TileRules::fitsSharedMemory(const Shape &shape) const {
  int64_t slots = 2 * shape.warps + 1 + shape.blocks;
  // A walk may scan again in each phase, and a backward scan may gain a word. Slots are padded.
  int64_t collectives = std::ssize(phases.getCollectives());
  int64_t words = (demands.allStateWords + collectives) * shape.columns * shape.columnLanes;
  return slots * (words + collectives) * phases.size() * 4 < maxSharedBytes;
}

/// The elements, a prefix for each run and two more, and what addresses and look-back take.
int64_t TileRules::estimateRegisters(const Shape &shape) const {
  int64_t held = shape.getElements() * (shape.reloads ? demands.leastHeldBytes : demands.heldBytes);
  return held / 4 + int64_t{shape.stripes + 2} * shape.columns * demands.stateWords + 20;
}

/// A large block that needs more registers than it can have gets half the threads, so that as many
/// blocks stay resident. If they can hold it, they keep the whole tile.
TileRules::Shape TileRules::finish(Shape shape) const {
  shape.reloads = shape.getElements() > heldElements;
  if (shape.threads < blockThreads || estimateRegisters(shape) <= baseRegisters)
    return shape;
  shape.threads /= 2;
  shape.warps /= 2;
  Shape doubled = shape;
  (shape.across && shape.stripes == 1 ? doubled.run : doubled.stripes) *= 2;
  bool fits = estimateRegisters(doubled) <= 2 * baseRegisters &&
              doubled.getElements() <= std::min(elementLimit, heldBytesPerThread);
  return fits ? doubled : shape;
}

int TileRules::getPrefetch(ScheduleKind kind, const Shape &shape) const {
  bool waits = kind == ScheduleKind::LookBack || shape.blocks > 1;
  int64_t ahead = options.prefetchBytes >= 0                               ? options.prefetchBytes
                  : waits && (packing != Packing::Strided || shape.across) ? defaultPrefetchBytes
                                                                           : 0;
  int64_t tileBytes = demands.loadedBytes * shape.getElements() * shape.threads;
  if (tileBytes == 0 || ahead == 0 || demands.views > unrolledViews)
    return 0;
  // Each block of a walk is ahead in its own lines.
  if (kind == ScheduleKind::Walk)
    tileBytes *= int64_t{2} * target.multiprocessors;
  return static_cast<int>(std::clamp<int64_t>(ahead / tileBytes, 1, 1 << 20));
}

int TileRules::getResidents(ScheduleKind kind, const Shape &shape) const {
  if (shape.warps == 1 || kind == ScheduleKind::Pointwise || fused.getUnrolled())
    return 0;
  int64_t needed = estimateRegisters(shape);
  int registers = needed <= baseRegisters ? baseRegisters : 2 * baseRegisters;
  return needed > registers
             ? 0
             : std::clamp(registersPerMultiprocessor / registers / shape.threads, 1, 16);
}

/// Each line of a tile looks back with its share of the block's threads.
int TileRules::getGroup(const Shape &shape) {
  return std::clamp(shape.threads / shape.getLines(), 1, warpLanes);
}

ScheduleAttr TileRules::getSchedule(ScheduleKind kind, const Shape &shape) const {
  auto tile = TileAttr::get(host.getContext(), shape.threads, shape.run, shape.lanes, shape.stripes,
                            shape.warps, shape.columns, shape.columnLanes, shape.across, vector,
                            shape.blocks, shape.repeats);
  int prefetch = getPrefetch(kind, shape);
  return ScheduleAttr::get(host.getContext(), kind, tile, prefetch, getResidents(kind, shape),
                           kind == ScheduleKind::LookBack ? getGroup(shape) : warpLanes,
                           prefetch > 0 && target.hasBulkPrefetch && options.bulk != 0,
                           shape.reloads, options.streamLoads != 0, options.streamStores != 0);
}

/// The tile for a line of `vectors` runs. It grows by lanes until they span a cache line, then by a
/// few stripes, by lanes and by a few warps, and only then by all the stripes and warps.
TileRules::Shape TileRules::getRowShape(int vectors, int run, int mostThreads) const {
  Shape shape{std::min(looseThreads, mostThreads), run, 1, 1, 1};
  int mostWarps = mostThreads / warpLanes;
  auto grow = [&](int &count, int most) {
    while (count < most && shape.getLength() < vectors * run)
      count *= 2;
  };
  grow(shape.lanes, cacheLineBytes / vectorBytes);
  grow(shape.stripes, std::min(heldElements / run, 4));
  grow(shape.lanes, warpLanes);
  grow(shape.warps, std::min(mostWarps, 4));
  grow(shape.stripes, elements / run);
  grow(shape.warps, mostWarps);
  while (shape.warps > 1 && !fitsSharedMemory(shape))
    shape.warps /= 2;
  if (shape.warps > 1)
    shape.threads = shape.warps * warpLanes;
  return finish(shape);
}

/// A known length takes no more stripes than it fills. Threads that would have little to load take
/// several tiles.
Choice TileRules::chooseRow(Shape shape) const {
  int64_t reach = int64_t{shape.getLength()} * shape.blocks;
  if (std::optional<int64_t> length = extent.length.getConstant(); length && *length <= reach)
    shape.stripes =
        static_cast<int>(std::max<int64_t>(llvm::divideCeil(*length, reach / shape.stripes), 1));
  std::optional<int64_t> lines = extent.lines.getConstant();
  if (shape.warps == 1 && shape.blocks == 1 && !fused.getUnrolled() &&
      (!lines || *lines >= busyThreads)) {
    int64_t bytes = std::max(demands.loadedBytes, demands.widestBytes);
    shape.repeats = floorToPowerOfTwo(std::min<int64_t>(busyBytesPerThread / bytes, heldElements) /
                                      shape.getElements());
  }
  return {extent.length <= reach, getSchedule(ScheduleKind::Row, shape)};
}

Choices TileRules::chooseAlongLines() const {
  Int always = host.boolean(true);
  if (phases.getCollectives().empty()) {
    int run = vector ? width : 1, warps = std::min(threads, looseThreads * 2) / warpLanes;
    Shape shape{warps * warpLanes, run, warpLanes, elements / run, warps};
    Choices choices = chooseByOptions(shape);
    choices.push_back({always, getSchedule(ScheduleKind::Pointwise, shape)});
    return choices;
  }
  // Element by element, a run must not cross from one axis to the next.
  int run = vector ? width : (fused.getAxes().size() > 1 ? 1 : std::min(width, 4));
  // Each component's scan of the lanes costs as much as several elements do, so runs are longer.
  if (fused.getUnrolled() && fused.getAxes().size() == 1)
    run = std::min(elements, 2 * run);
  constexpr int unlimited = 1 << 20;
  Shape full = getRowShape(unlimited, run, threads);
  // A second sweep costs more than a block that has its multiprocessor to itself.
  int mostThreads = needsOneSweep() || threads < blockThreads ? threads : 2 * threads;
  Shape longest = getRowShape(unlimited, run, mostThreads);
  Choices choices = chooseByOptions(full);

  // Few lines cannot fill the chip, so they need few classes of length. Nor do the slow paths.
  std::optional<int64_t> lines = extent.lines.getConstant(), length = extent.length.getConstant();
  bool fewLines = lines && *lines * threads < busyThreads && !length;
  int step = vector || length ? 2 : packing == Packing::Unaligned ? 4 : 16;
  // In a batch each class is a launch, so members of one line take as few as they can.
  bool sharesClass = isBatched && lines == 1 && !length;
  for (int shorter = 2; vector && !fewLines && !sharesClass && shorter < width; shorter *= 2) {
    choices.push_back(chooseRow(getRowShape(1, shorter, mostThreads)));
    choices.back().guard = extent.length.equals(shorter);
  }
  for (int vectors = fewLines ? 256 : 1; !sharesClass && vectors * run < longest.getLength();
       vectors *= step) {
    choices.push_back(chooseRow(getRowShape(vectors, run, mostThreads)));
    if (fewLines)
      break;
  }
  if (!sharesClass || !needsOneSweep())
    choices.push_back(chooseRow(longest));
  if (!needsOneSweep() && target.hasClusters && packing != Packing::Strided && !sharesClass &&
      !fused.getUnrolled()) {
    Shape cluster = full;
    for (cluster.blocks = maxClusterBlocks / 2; cluster.blocks <= maxClusterBlocks;
         cluster.blocks *= 2)
      if (fitsSharedMemory(cluster))
        choices.push_back(chooseRow(cluster));
  }
  // In one sweep look-back is as good, until there are so many lines that the last wave is no loss.
  int64_t enough = needsOneSweep() ? 4 * busyThreads : busyThreads / 4;
  // The states of many components are too much to hand on, or to meet at barriers for.
  if (fused.getUnrolled() && !phases.mixesDirections())
    choices.push_back({extent.lines >= busyThreads / 4 / warpLanes,
                       getSchedule(ScheduleKind::Walk, {threads, run, warpLanes, 1, 1})});
  else if (!phases.mixesDirections())
    choices.push_back({extent.lines >= std::max<int64_t>(enough / full.threads, 1),
                       getSchedule(ScheduleKind::Walk, full)});
  choices.push_back({always, getSchedule(ScheduleKind::LookBack, full)});
  return choices;
}

TileRules::Shape TileRules::getColumnShape(int columns, int columnLanes) const {
  int rows = std::max(elements / columns, 1);
  // Where the columns are less than a sector wide, short runs keep neighbouring lanes close.
  int run = std::min(rows, columns * columnLanes * demands.widestBytes < 32
                               ? floorToPowerOfTwo(32 / (columns * demands.widestBytes))
                               : rows);
  Shape shape{threads,     run, warpLanes / columnLanes, rows / run, threads / warpLanes, columns,
              columnLanes, true};
  while (!fitsSharedMemory(shape) && shape.columnLanes > 1) {
    shape.columnLanes /= 2;
    shape.lanes *= 2;
  }
  while (!fitsSharedMemory(shape) && shape.warps > 1) {
    shape.warps /= 2;
    shape.threads /= 2;
  }
  return finish(shape);
}

Choices TileRules::chooseForFewColumns(int columns) const {
  if (phases.getCollectives().empty() || columns * demands.stateWords > 16)
    return {};
  Shape shape = getColumnShape(columns, 1);
  Choices choices = chooseByOptions(shape);
  // A shorter line would leave most of the tile empty.
  if (needsOneSweep())
    choices.push_back(
        {extent.length >= shape.getLength() / 2, getSchedule(ScheduleKind::LookBack, shape)});
  return choices;
}

Choices TileRules::chooseAcrossLines() const {
  // This is rare: only where folding has removed the collectives that the region was made for.
  if (phases.getCollectives().empty())
    return vector ? Choices() : chooseAlongLines();
  int stateWords = fused.getUnrolled() ? demands.allStateWords : demands.stateWords;
  int columns = vector ? std::min(width, floorToPowerOfTwo(8 / stateWords)) : 1;
  Int inner = host(fused.getSizes()[phases.lineDimensions.back()]) / columns;
  int rows = std::max(heldElements / columns, 1);
  if (std::optional<int64_t> length = extent.length.getConstant())
    rows = std::min(rows, floorToPowerOfTwo(2 * *length - 1));
  Shape alone{std::min(looseThreads, threads), rows, 1, 1, 1, columns, warpLanes, true};

  // A tile is a cache line wide, unless a third of its lanes would be idle.
  SmallVector<std::pair<Int, Shape>> shapes;
  int widest =
      std::min<int>(floorToPowerOfTwo(cacheLineBytes / (columns * demands.widestBytes)), warpLanes);
  for (int columnLanes = widest; columnLanes > 1; columnLanes /= 2)
    shapes.emplace_back(inner.ceilDiv(columnLanes) * (int64_t{2} * columnLanes) <= inner * 3,
                        getColumnShape(columns, columnLanes));
  shapes.emplace_back(host.boolean(true), getColumnShape(columns, 1));

  Choices choices = chooseByOptions(shapes.front().second);
  choices.push_back(chooseRow(alone));
  if (!needsOneSweep()) {
    Int earlier = host.boolean(false);
    for (const auto &[suits, shape] : shapes) {
      choices.push_back({suits & !earlier & (extent.length <= shape.getLength()),
                         getSchedule(ScheduleKind::Row, shape)});
      earlier = earlier | suits;
    }
  }
  if (!phases.mixesDirections())
    choices.push_back({(extent.lines >= busyThreads / 2 * columns) | (extent.length <= 4 * rows),
                       getSchedule(ScheduleKind::Walk, alone)});
  if (fused.getUnrolled() && !phases.mixesDirections()) {
    Shape sector{threads, std::min(rows, 4), 4, 1, 1, columns, warpLanes / 4, true};
    choices.push_back({extent.lines >= busyThreads / 4 / sector.lanes * columns,
                       getSchedule(ScheduleKind::Walk, sector)});
  }
  for (const auto &[suits, shape] : shapes)
    choices.push_back({suits, getSchedule(ScheduleKind::LookBack, shape)});
  return choices;
}

} // namespace kernelfuse::plan
