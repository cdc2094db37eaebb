// The rules that choose schedules and tiles. docs/architecture.md gives the reasons.

#include "Tiles.h"

#include "kernelfuse/Emit/Words.h"
#include "kernelfuse/Support/Limits.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include <bit>

using namespace mlir;

namespace kernelfuse::plan {

/// A thread holds half of its 64 registers in elements; two blocks of 512 share a multiprocessor.
static constexpr int heldBytesPerThread = 128, baseRegisters = leastRegisters, blockThreads = 512;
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

/// The register bytes that an element's value takes while it waits. Conditions are cheaper, and a
/// widened value is as cheap as its source. An index follows from that of the run.
static int64_t getHeldBytes(Value value) {
  if (isa_and_present<arith::ExtUIOp, arith::ExtSIOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  if (auto narrowed = value.getDefiningOp<arith::TruncIOp>();
      (narrowed ? Value(narrowed.getIn()) : value).getDefiningOp<IndexOp>())
    return 0;
  return value.getType().isInteger(1) ? 1 : std::max<int64_t>(4, getByteSize(value.getType()));
}

/// The bytes that each element keeps while a collective waits for other threads.
static int64_t getHeldBytes(Operation *collective, const Phases &phases) {
  SetVector<Value> held;
  if (isa<ScanOp>(collective))
    held = getUsedValues(collective);
  for (Operation *later = collective->getNextNode(); later; later = later->getNextNode())
    for (Value value : getUsedValues(later))
      if (!phases.isPerLine(value) && value.getDefiningOp()->isBeforeInBlock(collective))
        held.insert(value);
  int64_t bytes = 0;
  for (Value value : held)
    bytes += phases.isPerLine(value) ? 0 : getHeldBytes(value);
  return bytes;
}

/// The ops whose values are the same all along the last dimension.
static DenseSet<Operation *> findUniformOps(FusedOp fused) {
  DenseSet<Operation *> uniform;
  auto isUniform = [&](Value value) {
    return value.getParentBlock() != fused.getBody() || uniform.contains(value.getDefiningOp());
  };
  for (Operation &op : *fused.getBody()) {
    auto index = dyn_cast<IndexOp>(op);
    auto load = dyn_cast<LoadOp>(op);
    if (index  ? index.getDimension() + 1 < fused.getSizes().size()
        : load ? isConstantZero(load.getStrides().back()) && !load.getComponent()
               : op.getNumResults() > 0 && !isa<ScanOp, ReduceOp>(op) &&
                     llvm::all_of(getUsedValues(&op), isUniform))
      uniform.insert(&op);
  }
  return uniform;
}

void TileRules::measure() {
  int64_t ops = 1, views = 0;
  // A vector needs one of each of these. Where nothing waits, they hardly count.
  DenseSet<Operation *> uniform =
      vector && phases.getCollectives().empty() ? findUniformOps(fused) : DenseSet<Operation *>();
  // Gathers from what is also loaded are mostly of neighbours, which the cache then has.
  DenseSet<Value> addresses;
  for (LoadOp load : fused.getOps<LoadOp>())
    addresses.insert(load.getAddress());
  for (Operation &op : *fused.getBody()) {
    if (phases.isPerLine(&op))
      continue;
    op.walk([&](Operation *) { ++ops; });
    if (uniform.contains(&op))
      continue;
    std::optional<View> view = getView(&op);
    // What many lines share comes from the cache, one component at a time.
    if (view && fused.getUnrolled() &&
        llvm::any_of(view->strides.getAsOperandRange(), isConstantZero))
      continue;
    if (view)
      widestBytes = std::max(
          widestBytes, std::min<int64_t>(getByteSize(view->element) *
                                             (view->component ? view->component.getChunk() : 1),
                                         vectorBytes));
    if (std::optional<Indexed> access = getIndexed(&op); access && !access->row.empty())
      widestBytes = std::max(widestBytes, getByteSize(access->element));
    views += isa<LoadOp, StoreOp, GatherOp, ScatterOp>(op);
    if (auto gather = dyn_cast<GatherOp>(op);
        gather ? !addresses.contains(gather.getAddress()) : isa<LoadOp>(op))
      loadedBytes += getByteSize(op.getResult(0).getType());
  }
  for (Operation *collective : phases.getCollectives()) {
    heldBytes = std::max(heldBytes, getHeldBytes(collective, phases));
    int words = countWords(collective->getResultTypes());
    stateWords = std::max(stateWords, words);
    allStateWords += words;
    ops += words;
  }
  bool combines = !phases.getCollectives().empty();
  width = static_cast<int>(vectorBytes / widestBytes);
  // Without collectives, 32 bytes in flight for each thread keep memory busy.
  elements = combines ? floorToPowerOfTwo((fused.getUnrolled() ? 2 : 1) * heldBytesPerThread /
                                          std::max({heldBytes, loadedBytes, int64_t{4}}))
                      : std::max(floorToPowerOfTwo(32 / std::max(loadedBytes, widestBytes)),
                                 vector ? width : 4);
  if (!combines && views > unrolledViews)
    elements = vector ? width : 1;
  elementLimit = floorToPowerOfTwo(unrolledOps / ops);
  if (options.tileElements > 0)
    elementLimit = std::min(elementLimit, floorToPowerOfTwo(options.tileElements));
  elements = std::min(elements, elementLimit);
  width = std::min(width, elements);
}

TileRules::TileRules(FusedOp fused, const Phases &phases, bool vector, bool isBatched,
                     const Architecture &target, const KernelChooseVariantsOptions &options,
                     Emitter &host)
    : fused(fused), phases(phases), vector(vector), isBatched(isBatched), target(target),
      options(options), host(host), extent(getExtent(fused, phases, host)) {
  measure();
  threads = stateWords > 8 ? blockThreads / 2 : blockThreads;
  if (fused.getUnrolled())
    threads = looseThreads;
  if (options.tileThreads > 0)
    threads = std::clamp(floorToPowerOfTwo(options.tileThreads), warpLanes, threads);
  busyThreads = options.busyThreads > 0 ? options.busyThreads
                                        : int64_t{target.multiprocessors} * 2 * blockThreads;
}

bool TileRules::fitsSharedMemory(const Shape &shape) const {
  int64_t states = (2 * shape.warps + 1) * shape.columns * shape.columnLanes;
  // A walk may scan again in each phase, and a backward scan may gain a word.
  int64_t words = (allStateWords + std::ssize(phases.getCollectives())) * phases.size();
  return states * words * 4 < maxSharedBytes;
}

/// The elements, a prefix for each run and two more, and what addresses and look-back take.
int64_t TileRules::estimateRegisters(const Shape &shape) const {
  int64_t held = int64_t{shape.run} * shape.stripes * shape.columns * heldBytes / 4;
  return held + int64_t{shape.stripes + 2} * shape.columns * stateWords + 20;
}

/// A large block that needs more registers than it can have gets half the threads, so that as many
/// blocks stay resident. If they can hold it, they keep the whole tile.
TileRules::Shape TileRules::relieveRegisters(Shape shape) const {
  if (shape.threads < blockThreads || estimateRegisters(shape) <= baseRegisters)
    return shape;
  shape.threads /= 2;
  shape.warps /= 2;
  Shape doubled = shape;
  (shape.across && shape.stripes == 1 ? doubled.run : doubled.stripes) *= 2;
  bool fits = estimateRegisters(doubled) <= 2 * baseRegisters &&
              doubled.run * doubled.stripes * doubled.columns <= elementLimit;
  return fits ? doubled : shape;
}

ScheduleAttr TileRules::getSchedule(ScheduleKind kind, const Shape &shape) const {
  auto tile = TileAttr::get(host.getContext(), shape.threads, shape.run, shape.lanes, shape.stripes,
                            shape.warps, shape.columns, shape.columnLanes, shape.across, vector);
  int prefetch = 0, residents = 0;
  if (kind == ScheduleKind::LookBack && vector && !shape.across && target.hasBulkPrefetch &&
      loadedBytes > 0) {
    int64_t ahead = options.prefetchBytes < 0 ? defaultPrefetchBytes : options.prefetchBytes;
    prefetch =
        static_cast<int>(std::min<int64_t>(ahead / (shape.getLength() * loadedBytes), 1 << 20));
  }
  if (shape.warps > 1 && kind != ScheduleKind::Pointwise && !fused.getUnrolled()) {
    int64_t needed = estimateRegisters(shape);
    int registers = needed <= baseRegisters ? baseRegisters : 2 * baseRegisters;
    if (needed <= registers)
      residents = std::clamp(registersPerMultiprocessor / registers / shape.threads, 1, 16);
  }
  return ScheduleAttr::get(host.getContext(), kind, tile, prefetch, residents);
}

/// The tile for a line of `vectors` runs. It grows by lanes until they span a cache line, then by a
/// few stripes, by lanes and by a few warps, and only then by all the stripes and warps.
TileRules::Shape TileRules::getRowShape(int vectors, int run, int mostThreads) const {
  Shape shape{std::min(looseThreads, mostThreads), run, 1, 1, 1};
  int mostStripes = std::max(elements / run, 1), mostWarps = mostThreads / warpLanes;
  auto grow = [&](int &count, int most) {
    while (count < most && shape.getLength() < vectors * run)
      count *= 2;
  };
  grow(shape.lanes, cacheLineBytes / vectorBytes);
  grow(shape.stripes, std::min(mostStripes, 4));
  grow(shape.lanes, warpLanes);
  grow(shape.warps, std::min(mostWarps, 4));
  grow(shape.stripes, mostStripes);
  grow(shape.warps, mostWarps);
  while (shape.warps > 1 && !fitsSharedMemory(shape))
    shape.warps /= 2;
  if (shape.warps > 1)
    shape.threads = shape.warps * warpLanes;
  return relieveRegisters(shape);
}

SmallVector<Choice> TileRules::chooseAlongLines() const {
  Int always = host.boolean(true);
  if (phases.getCollectives().empty()) {
    int run = vector ? width : 1, warps = std::min(threads, looseThreads * 2) / warpLanes;
    return {{always, getSchedule(ScheduleKind::Pointwise,
                                 {warps * warpLanes, run, warpLanes, elements / run, warps})}};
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

  // Few lines cannot fill the chip, so they need few classes of length. Nor does the slow path.
  std::optional<int64_t> lines = extent.lines.getConstant(), length = extent.length.getConstant();
  bool fewLines = lines && *lines * threads < busyThreads && !length;
  int step = vector || length ? 2 : 4;
  // In a batch each class is a launch, so members of one line take as few as they can.
  bool sharesClass = isBatched && lines == 1 && !length;
  SmallVector<Choice> choices;
  for (int vectors = fewLines ? 256 : 1; !sharesClass && vectors * run < longest.getLength();
       vectors *= step) {
    Shape shape = getRowShape(vectors, run, mostThreads);
    choices.push_back({extent.length <= shape.getLength(), getSchedule(ScheduleKind::Row, shape)});
    if (fewLines)
      break;
  }
  if (!sharesClass || !needsOneSweep())
    choices.push_back(
        {extent.length <= longest.getLength(), getSchedule(ScheduleKind::Row, longest)});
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
  int run = std::min(rows, columns * columnLanes * widestBytes < 32
                               ? floorToPowerOfTwo(32 / (columns * widestBytes))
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
  return relieveRegisters(shape);
}

SmallVector<Choice> TileRules::chooseAcrossLines() const {
  // This is rare: only where folding has removed the collectives that the region was made for.
  if (phases.getCollectives().empty())
    return vector ? SmallVector<Choice>() : chooseAlongLines();
  int columns =
      vector ? std::min(width,
                        floorToPowerOfTwo(8 / (fused.getUnrolled() ? allStateWords : stateWords)))
             : 1;
  Int inner = host(fused.getSizes()[phases.lineDimensions.back()]) / columns;
  int rows = std::max(elements / columns, 1);
  if (std::optional<int64_t> length = extent.length.getConstant())
    rows = std::min(rows, floorToPowerOfTwo(2 * *length - 1));
  Shape alone{std::min(looseThreads, threads), rows, 1, 1, 1, columns, warpLanes, true};
  SmallVector<Choice> choices{{extent.length <= rows, getSchedule(ScheduleKind::Row, alone)}};

  // A tile is a cache line wide, unless that leaves so few chains that their look-back is too slow.
  SmallVector<std::pair<Int, Shape>> shapes;
  int widest =
      std::min<int>(floorToPowerOfTwo(cacheLineBytes / (columns * widestBytes)), warpLanes / 2);
  for (int columnLanes = widest; columnLanes > 2; columnLanes /= vector ? 2 : 4)
    shapes.emplace_back(inner >= 4 * columnLanes, getColumnShape(columns, columnLanes));
  shapes.emplace_back(inner >= 2, getColumnShape(columns, 2));
  shapes.emplace_back(host.boolean(true), getColumnShape(columns, 1));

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
