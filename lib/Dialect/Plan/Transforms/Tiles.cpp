// The size of a tile, and what follows from it. docs/tuning.md gives the reasons.

#include "TileRules.h"

#include "kernelfuse/Layout/LookBackState.h"

#include <numeric>

using namespace mlir;

namespace kernelfuse::plan {

/// A thread holds half of its 64 registers in elements.
static constexpr int heldBytesPerThread = 128, baseRegisters = leastRegisters;
/// What a thread may load and expect to find in L1 again.
static constexpr int cachedBytesPerThread = 160;
static constexpr int stagedThreads = 256;
/// Unrolling stops here, as compile time grows faster than the code.
static constexpr int unrolledOps = 4096;
/// With more views than this, one access to each keeps memory busy.
static constexpr int unrolledViews = 16;
static constexpr int64_t defaultPrefetchBytes = 5 << 20;

/// How many times the usual registers a thread's elements may take. Where warps synchronize seldom,
/// or stay for many turns, fewer of them need be resident.
static int getRoom(FusedOp fused) {
  if (fused.getSerial().empty())
    return 1;
  return fused.getDistributed() ? 3 : 4;
}

TileRules::TileRules(FusedOp fused, const Phases &phases, Packing packing, bool isBatched,
                     const Architecture &target, const Tuning &options, const SymbolTable &symbols,
                     Emitter &host)
    : fused(fused), phases(phases), packing(packing),
      vector(packing != Packing::Unaligned && packing != Packing::Strided), isBatched(isBatched),
      target(target), options(options), host(host), extent(getExtent(fused, phases, host)),
      demands(fused, phases, vector, symbols) {
  width = static_cast<int>(vectorBytes / demands.widestBytes);
  if (packing == Packing::Narrow)
    width = static_cast<int>(std::gcd(width, *host(fused.getSizes().back()).getConstant()));
  // After a reduction, what rows share is loaded from the cache as it is needed.
  int64_t ownBytes = demands.loadedBytes;
  if (!needsOneSweep() && packing != Packing::Strided && fused.getSerial().empty())
    ownBytes -= demands.sharedBytes / (vector ? 1 : 2);
  if (!phases.getCollectives().empty())
    heldElements = floorToPowerOfTwo(getRoom(fused) * heldBytesPerThread /
                                     std::max({demands.heldBytes, ownBytes, int64_t{4}}));
  else if (demands.views > unrolledViews)
    heldElements = vector ? width : 1;
  else
    heldElements = std::max(
        floorToPowerOfTwo(busyBytesPerThread / std::max(demands.loadedBytes, demands.widestBytes)),
        vector ? width : 4);
  elements = heldElements;
  if (!phases.getCollectives().empty() && getRoom(fused) == 1 && vector) {
    int64_t cached = cachedBytesPerThread / std::max(ownBytes, demands.widestBytes);
    int64_t held = heldBytesPerThread / std::max<int64_t>(demands.leastHeldBytes, 1);
    elements = std::max(elements, floorToPowerOfTwo(std::min(cached, held)));
  }
  // With several axes, each vector has an address and indices of its own.
  if (vector && fused.getAxes().size() > 1 && !needsOneSweep())
    elements = std::min(elements, 8 * width);
  elementLimit = floorToPowerOfTwo(unrolledOps / demands.ops);
  // More would overflow the instruction cache.
  if (demands.combinerOps > expensiveOps && !fused.hasComponents())
    elementLimit = std::min(elementLimit, phases.onlyCommutes() || (demands.stateWords <= 4 &&
                                                                    !demands.combinesByFunction)
                                              ? 32
                                              : 16);
  if (options.tileElements > 0) {
    elementLimit = std::min(elementLimit, floorToPowerOfTwo(options.tileElements));
    // Both shrink alike, so that small tiles reload where large ones would.
    heldElements = std::max(heldElements * std::min(elements, elementLimit) / elements, 1);
  }
  elements = std::min(elements, elementLimit);
  heldElements = std::min(heldElements, elements);
  width = std::min(width, elements);

  threads = demands.stateWords > 8 ? blockThreads / 2 : blockThreads;
  if (fused.hasComponents())
    threads = looseThreads;
  if (options.tileThreads > 0)
    threads = std::clamp(floorToPowerOfTwo(options.tileThreads), warpLanes, threads);
  busyThreads = options.busyThreads > 0 ? options.busyThreads
                                        : int64_t{target.multiprocessors} * 2 * blockThreads;
}

bool TileRules::loadsAlongLines() const {
  return vector && llvm::any_of(fused.getOps<LoadOp>(), [&](LoadOp load) {
           return host(load.getStrides()[fused.getAxes().front()]).getConstant() == 1 &&
                  !isConstantZero(load.getStrides().back());
         });
}

/// Where several warps synchronize in each turn of a loop, and the next turn's loads take few
/// registers.
bool TileRules::loadsAhead(const Shape &shape) const {
  constexpr int mostBytes = 64;
  if (!fused.getDistributed() || !vector || options.prefetchBytes >= 0)
    return fused.getDistributed() && vector && options.prefetchBytes > 0;
  return shape.warps >= 4 &&
         shape.getElements() * (demands.loadedBytes - demands.sharedBytes) <= mostBytes;
}

/// The elements, a prefix for each run and two more, and what addresses and look-back take.
int64_t TileRules::estimateRegisters(const Shape &shape) const {
  int64_t held = shape.getElements() * (shape.reloads ? demands.leastHeldBytes : demands.heldBytes);
  // Across lines, each access has an address of its own, and ptxas keeps more of them in flight.
  if (shape.across && shape.reloads && !shape.staged)
    held += shape.getElements() * demands.loadedBytes / 2 + (demands.stateWords > 1 ? 32 : 0);
  // So has each single element of a line with several axes.
  if (!shape.across && !vector && fused.getAxes().size() > 1)
    held += int64_t{4} * shape.getElements();
  if (loadsAhead(shape))
    held += shape.getElements() * (demands.loadedBytes - demands.sharedBytes);
  if (shape.across && packing == Packing::Strided && demands.stateWords > 1)
    held += demands.stateWords > 3 ? 96 : 48;
  return held / 4 + int64_t{shape.stripes + 2} * shape.columns * demands.stateWords +
         (shape.blocks > 1 ? 24 : 20);
}

/// A large block that needs more registers than it can have gets half the threads, so that as many
/// blocks stay resident. If they can hold it, they keep the whole tile.
TileRules::Shape TileRules::finish(Shape shape) const {
  // Near the limit, ptxas would spill a few words, which costs more than to load all again.
  constexpr int margin = 4;
  if (fused.getDistributed())
    return shape;
  shape.reloads =
      shape.getElements() > heldElements ||
      (vector && !shape.across && !fused.hasComponents() && shape.threads >= blockThreads &&
       estimateRegisters(shape) + margin > baseRegisters);
  if (shape.threads < blockThreads || estimateRegisters(shape) <= baseRegisters)
    return shape;
  shape.threads /= 2;
  shape.warps /= 2;
  Shape larger = shape;
  int &count = shape.across && shape.stripes == 1 ? larger.run : larger.stripes;
  // Across lines, a tile that is loaded again has room for half as many more rows.
  if (shape.across && shape.reloads) {
    count += count / 2;
    larger.residents = 2;
    return larger.getElements() <= elementLimit ? larger : shape;
  }
  count *= 2;
  bool fits = estimateRegisters(larger) <= 2 * baseRegisters && (vector || !shape.across) &&
              larger.getElements() <= std::min(elementLimit, heldBytesPerThread);
  return fits ? larger : shape;
}

TileRules::Shape TileRules::getPointwiseShape() const {
  int run = vector ? width : 1, warps = std::min(threads, looseThreads * 2) / warpLanes;
  // Each thread takes a line, if those are single elements.
  if (extent.length.getConstant() == 1 && extent.lines.getConstant() != 1)
    return Tile{warps * warpLanes};
  // With several axes and views, addresses take so many registers that more threads do better.
  if (vector && fused.getAxes().size() > 1 && demands.streams > 1) {
    warps = std::min(threads, looseThreads) / warpLanes;
    return Tile{warps * warpLanes, run, warpLanes, 1, warps};
  }
  // Single elements of many views are enough in flight.
  int64_t most = vector
                     ? elements / run
                     : floorToPowerOfTwo(unrolledViews * 2 / std::max<int64_t>(demands.views, 1));
  return Tile{warps * warpLanes, run, warpLanes,
              static_cast<int>(std::min<int64_t>(elements / run, most)), warps};
}

/// The tile for a line of `vectors` runs. It grows by lanes until they span a cache line, then by a
/// few stripes, by lanes and by a few warps, and only then by all the stripes and warps.
TileRules::Shape TileRules::getRowShape(int vectors, int run, int mostThreads) const {
  Shape shape = Tile{std::min(looseThreads, mostThreads), run, 1, 1, 1};
  int mostWarps = mostThreads / warpLanes;
  auto grow = [&](int &count, int most) {
    while (count < most && shape.getLength() < vectors * run)
      count *= 2;
  };
  grow(shape.lanes, cacheLineBytes / vectorBytes);
  grow(shape.stripes,
       fused.getDistributed() ? std::min(heldElements, 16) / run : std::min(heldElements / run, 4));
  grow(shape.lanes, warpLanes);
  grow(shape.warps, fused.getDistributed() ? mostWarps : std::min(mostWarps, 4));
  grow(shape.stripes, elements / run);
  grow(shape.warps, mostWarps);
  while (shape.warps > 1 && !fitsSharedMemory(shape))
    shape.warps /= 2;
  if (shape.warps > 1)
    shape.threads = shape.warps * warpLanes;
  return finish(shape);
}

int TileRules::countRows(int columns) const {
  if (hasWideState() && needsOneSweep()) {
    // Half the threads have twice the registers. Single elements are held, and vectors reloaded.
    int64_t loaded = std::max(demands.loadedBytes, demands.widestBytes), room = heldBytesPerThread;
    int64_t most = vector ? std::min({2 * room / loaded, int64_t{2} * elementLimit,
                                      room / std::max<int64_t>(demands.leastHeldBytes, 1)})
                          : std::min({3 * room / 2 / loaded, int64_t{elementLimit},
                                      9 * room / 4 / std::max<int64_t>(demands.heldBytes, 1)});
    int rows = static_cast<int>(most / columns);
    return rows < 8 ? floorToPowerOfTwo(rows) : rows / 8 * 8;
  }
  int rows = std::max(elements / columns, 1);
  // Element by element, addresses take the registers that more rows would need.
  return vector ? rows
                : std::min(rows, floorToPowerOfTwo(heldBytesPerThread / 2 / demands.widestBytes));
}

TileRules::Shape TileRules::getColumnShape(int columns, int columnLanes) const {
  bool isDeep = hasWideState() && needsOneSweep();
  int rows = countRows(columns), count = std::min(threads, blockThreads / (isDeep ? 2 : 1));
  // Where the columns are less than a sector wide, short runs keep neighbouring lanes close.
  int run = std::min(rows, columns * columnLanes * demands.widestBytes < sectorBytes
                               ? floorToPowerOfTwo(sectorBytes / (columns * demands.widestBytes))
                               : rows);
  Shape shape =
      Tile{count,       run, warpLanes / columnLanes, rows / run, count / warpLanes, columns,
           columnLanes, true};
  while (!fitsSharedMemory(shape) && shape.columnLanes > 1) {
    shape.columnLanes /= 2;
    shape.lanes *= 2;
  }
  while (!fitsSharedMemory(shape) && shape.warps > 1) {
    shape.warps /= 2;
    shape.threads /= 2;
  }
  if (!isDeep)
    return finish(shape);
  shape.reloads = vector;
  shape.residents = blockThreads / count;
  return shape;
}

/// Where nothing is held, three blocks of half the threads fit a multiprocessor with about the same
/// tile each, and all three tiles fit its L1.
TileRules::Shape TileRules::getLookBackShape(const Shape &full) const {
  constexpr int residents = 3, mostElements = 64;
  Shape shape = full;
  shape.threads /= 2;
  shape.warps /= 2;
  // Wide elements, and the tail of a length that is not known, each take the registers of some.
  shape.stripes = full.stripes * (demands.widestBytes < 8 ? 4 : 3) / 2;
  std::optional<int64_t> length = extent.length.getConstant();
  if (phases.allowsPartialVectors() && (!length || *length % shape.run != 0) && shape.stripes > 1)
    --shape.stripes;
  int most = std::min(mostElements, hasWideState() ? 3 * elementLimit / 2 : elementLimit);
  if (hasWideState())
    shape.stripes = std::clamp(most / shape.run, 1, shape.stripes);
  shape.residents = residents;
  bool fits = full.threads == blockThreads && full.reloads && demands.leastHeldBytes == 0 &&
              !demands.appends && needsOneSweep() &&
              full.getElements() * demands.loadedBytes <= heldBytesPerThread &&
              shape.getElements() <= most && estimateRegisters(shape) <= baseRegisters - 4;
  return fits ? shape : full;
}

/// Its threads synchronize only at the end, so blocks are small, and hold nothing but their totals.
/// All blocks are resident at once, and where few can be, each thread loads twice as much.
TileRules::Shape TileRules::getAccumulatingShape(Shape like) const {
  // A transposed load needs a whole run.
  bool transposes = like.across && loadsAlongLines();
  auto fill = [&](int64_t bytes) {
    int most = floorToPowerOfTwo(std::min<int64_t>(
        bytes / std::max(demands.loadedBytes - demands.sharedBytes, demands.widestBytes),
        vector ? elementLimit : std::min(elementLimit, 16)));
    int rows = std::max(most / like.columns, transposes ? like.run : 1);
    Shape shape = like;
    shape.threads = std::min(like.threads, blockThreads / 2);
    shape.warps = shape.threads / warpLanes;
    shape.reloads = false;
    shape.residents = 0;
    shape.run = like.across ? std::min(like.run, rows) : like.run;
    shape.stripes = std::max(rows / shape.run, 1);
    return shape;
  };
  bool onlyLoads = demands.views == demands.streams;
  int64_t bytes = busyBytesPerThread * std::max<int64_t>(demands.streams, onlyLoads ? 2 : 1);
  Shape shape = like.staged ? like : fill(bytes);
  bool isLarge = estimateRegisters(shape) > baseRegisters;
  if (isLarge && !like.staged)
    shape = fill(2 * bytes);
  shape.grid = static_cast<int>(
      std::max<int64_t>(busyThreads / (isLarge ? blockThreads : blockThreads / 2), 1));
  return shape;
}

/// Each collective costs every thread a few hundred instructions, whatever it holds.
TileRules::Shape TileRules::getDeepShape(const Shape &full) const {
  int mostStripes = fused.getAxes().size() > 1 ? 10 : 20;
  Shape shape = full;
  shape.threads = std::min(full.threads, blockThreads / 2);
  shape.warps = shape.threads / warpLanes;
  int stripes = full.getLength() / shape.getLength() * full.stripes;
  shape.stripes = std::min(
      {stripes + stripes / 4, mostStripes, std::max(3 * elementLimit / full.run, full.stripes)});
  shape.residents = 2;
  return shape;
}

TileRules::Shape TileRules::getSmallShape(int run) const {
  int count = std::min(threads, blockThreads / 2);
  Shape shape = Tile{count, run, warpLanes, std::max(elements / 2 / run, 1), count / warpLanes};
  shape.reloads = shape.getElements() > heldElements;
  return shape;
}

int TileRules::getStagedRun(int64_t most) const {
  int64_t perWord = std::max<int64_t>(4 / demands.widestBytes, 1);
  return static_cast<int>(most < perWord ? most : ((most / perWord - 1) | 1) * perWord);
}

std::optional<TileRules::Shape> TileRules::getStagedShape(int columns, int columnLanes,
                                                          bool across) const {
  if (demands.stagedBytes == 0)
    return std::nullopt;
  int count = std::min(threads, stagedThreads);
  Shape shape = Tile{.threads = count,
                     .lanes = warpLanes / columnLanes,
                     .warps = count / warpLanes,
                     .columns = columns,
                     .columnLanes = columnLanes,
                     .across = across,
                     .staged = true};
  shape.reloads = true;
  int64_t most = std::min<int64_t>(
      elementLimit, heldBytesPerThread / std::max(demands.leastHeldBytes, demands.widestBytes));
  most /= columns;
  // A run that the buffers cut very short would be no gain.
  for (int64_t least = std::min<int64_t>(most, columns > 1 ? 3 : 4);
       most >= std::max<int64_t>(least, 1); --most) {
    shape.run = columns > 1 ? static_cast<int>(most) : getStagedRun(most);
    if (shape.run <= most && fitsSharedMemory(shape))
      return shape;
  }
  return std::nullopt;
}

int TileRules::getPrefetch(ScheduleKind kind, const Shape &shape) const {
  // A serial loop loads one turn ahead, or none.
  if (!fused.getSerial().empty())
    return loadsAhead(shape);
  // Memory would idle while these wait, as few blocks are resident.
  bool waits = (kind == ScheduleKind::LookBack && shape.grid == 0) || shape.blocks > 1 ||
               (kind == ScheduleKind::Row && !needsOneSweep() &&
                shape.threads >= blockThreads / (hasWideState() ? 2 : 1));
  int64_t ahead = options.prefetchBytes >= 0             ? options.prefetchBytes
                  : waits && packing != Packing::Strided ? defaultPrefetchBytes
                                                         : 0;
  int64_t tileBytes = demands.loadedBytes * shape.getElements() * shape.threads;
  if (tileBytes == 0 || ahead == 0 || demands.views > unrolledViews ||
      kind == ScheduleKind::Pointwise)
    return 0;
  // Each block of a walk is ahead in its own lines.
  if (kind == ScheduleKind::Walk || shape.grid > 0)
    tileBytes *= int64_t{2} * target.multiprocessors;
  return static_cast<int>(std::clamp<int64_t>(ahead / tileBytes, 1, 1 << 20));
}

int TileRules::getResidents(ScheduleKind kind, const Shape &shape) const {
  if (shape.residents > 0 || shape.warps == 1 || kind == ScheduleKind::Pointwise ||
      fused.hasComponents())
    return shape.residents;
  int64_t needed = estimateRegisters(shape);
  int registers = needed <= baseRegisters ? baseRegisters : 2 * baseRegisters;
  return needed > registers
             ? 0
             : std::clamp(registersPerMultiprocessor / registers / shape.threads, 1, 16);
}

int64_t TileRules::getTilesAtOnce(const Shape &shape) const {
  constexpr int64_t bytesAtOnce = 8 << 20;
  return bytesAtOnce /
         ((demands.loadedBytes + demands.widestBytes) * shape.getElements() * shape.threads);
}

/// Each line of a tile looks back with its share of the block's threads. Many chains together are
/// fast enough with small groups, which poll less. Few chains get groups of groups.
TileRules::Groups TileRules::getGroups(const Shape &shape, int64_t chains) const {
  // Past this, the polling of several lines costs more than it gains.
  constexpr int most = 4;
  int fillsWarps = getLeastGroup(shape.getLines());
  Groups groups{
      std::max(std::min(floorToPowerOfTwo(shape.threads / shape.getLines()), most), fillsWarps), 1};
  // A lane that scanned the totals of many warps would spill them.
  int least = shape.threads < blockThreads ? 2 : shape.warps * demands.stateWords / 4;
  while (groups.size > std::max(least, fillsWarps) &&
         chains * groups.getReach() / 4 >= getTilesAtOnce(shape))
    groups.size /= 2;
  // Larger groups reach far enough, unless a wide state makes their fold slow.
  bool isSmall = groups.size > 1 && groups.size <= (demands.stateWords > 1 ? 2 * most : most);
  // Each level is one more wait, so a third needs more cause.
  while (isSmall && groups.levels < maxLevels &&
         chains * groups.getReach() * (groups.levels > 1 ? 4 : 1) < getTilesAtOnce(shape))
    ++groups.levels;
  return groups;
}

ScheduleAttr TileRules::getSchedule(ScheduleKind kind, const Shape &shape) const {
  auto refuse = [&] { return fused.emitError("the tuning cannot be met: "); };
  Tile fields = shape;
  fields.vector = vector;
  fields.peeled = packing == Packing::Peeled;
  auto tile = TileAttr::getChecked(refuse, host.getContext(), fields);
  if (!tile)
    return nullptr;
  int prefetch = getPrefetch(kind, shape);
  Groups groups{warpLanes, 1};
  if (kind == ScheduleKind::LookBack) {
    groups = getGroups(shape, 1);
    if (shape.groups.size > 0)
      groups.size = std::max(shape.groups.size, getLeastGroup(shape.getLines()));
    if (shape.groups.levels > 0)
      groups.levels = shape.groups.levels;
  }
  // The hint leaves room in L2 for what is prefetched, and for what is written back in place.
  // Tiles that transpose share their outer cache lines with others.
  bool streams = !shape.staged && !(shape.across && phases.getCollectives().empty()) &&
                 (kind != ScheduleKind::Row || shape.blocks > 1 || shape.reloads);
  return ScheduleAttr::getChecked(
      refuse, host.getContext(), kind, tile, prefetch, getResidents(kind, shape), groups.size,
      groups.levels, prefetch > 0 && target.hasBulkPrefetch && options.bulk != 0, shape.reloads,
      streams, static_cast<int>(predictSharedBytes(shape, kind == ScheduleKind::Walk)), shape.grid);
}

} // namespace kernelfuse::plan
