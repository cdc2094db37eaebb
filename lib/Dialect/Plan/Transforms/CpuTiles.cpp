// Chooses the dimension along which the CPU's vectors run, and the tile that goes with it.

#include "CpuTiles.h"

#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelfuse::plan {

/// A tile's states should stay in the first cache, and its staged blocks in the second.
static constexpr int64_t stateBytes = 16 << 10, stagedBytes = 64 << 10;
/// The lanes of a tile: at most, and where its rows are transposed. That takes so many rows.
static constexpr int64_t mostLanes = 1024, transposedLanes = 128, transposedRows = 32;
static constexpr int64_t mostStagedSteps = 256, leastStagedSteps = 16;
/// In instructions: to transpose a vector, to combine its lanes, and to start a line.
static constexpr int64_t stagingCost = 12, crossingFactor = 5, lineCost = 40;
/// So many instructions are worth the waking of a thread.
static constexpr int64_t taskCost = 1 << 16, chunkElements = 1 << 15;

CpuTiles::CpuTiles(FusedOp fused, const InstructionSet &set, const Tuning &tuning,
                   const SymbolTable &symbols)
    : variance(fused), set(set), tuning(tuning) {
  for (Operation &op : *fused.getBody())
    costs[&op] = estimateCost(&op, symbols);
}

int64_t CpuTiles::getShare(int64_t dimension) const {
  return (variance.whole & toDims(dimension)) != 0 ? *variance.loop->getSize(dimension)
                                                   : variance.loop->getShare(dimension).value_or(1);
}

int64_t CpuTiles::countWhole(Dims dims, int except) const {
  int64_t count = 1;
  for (int64_t d : listDims(dims & variance.whole))
    count *= d == except ? 1 : std::max<int64_t>(getShare(d), 1);
  return count;
}

/// For each lane.
int64_t CpuTiles::countStateBytes(int lanes) const {
  int64_t bytes = 0;
  for (Operation &op : *variance.fused.getBody())
    if (isa<CarryOp, CollectiveOpInterface>(op))
      for (Type type : op.getResultTypes())
        bytes += getByteSize(type) * countWhole(variance.getDims(&op), lanes);
  return std::max<int64_t>(bytes, 1);
}

/// Those that move in every step.
Operations CpuTiles::listStaged(int lanes) const {
  Operations staged;
  for (Operation &op : *variance.fused.getBody())
    if (getView(&op) && getReach(variance, &op, lanes) == Reach::Staged &&
        (variance.steps == 0 || (variance.getDims(&op) & variance.steps) != 0) &&
        !(variance.loop && llvm::is_contained(variance.loop->keeps, &op)))
      staged.push_back(&op);
  return staged;
}

SmallVector<int> CpuTiles::listCandidates() const {
  Dims allowed = variance.all & ~variance.steps;
  for (TotalOp total : variance.fused.getOps<TotalOp>())
    allowed &= total.getCommutes() ? variance.all : ~toDims(total.getDimensions());
  if (!variance.loop)
    allowed |= toDims(variance.fused.getAxes().back());
  SmallVector<int> candidates;
  constexpr size_t most = 3;
  for (SmallVector<int64_t> dimensions = listDims(allowed); int64_t d : llvm::reverse(dimensions))
    if (!matchPattern(variance.fused.getSizes()[d], m_One()) &&
        (variance.loop || candidates.size() < most))
      candidates.push_back(static_cast<int>(d));
  if (variance.loop || candidates.empty())
    candidates.push_back(-1);
  return candidates;
}

/// In proportion to the instructions for a fixed amount of the region's work.
Int CpuTiles::estimate(int lanes, Emitter &host) const {
  int64_t width = lanes < 0 ? 1 : set.getLanes();
  Dims own = lanes < 0 ? 0 : toDims(lanes);
  bool isWhole = (variance.whole & own) != 0, isAlong = (variance.steps & own) != 0;
  Operations staged = listStaged(lanes);
  int64_t perVector = 0, perRow = isAlong ? lineCost : 0;
  for (Operation &op : *variance.fused.getBody()) {
    Dims dims = variance.getWorkDims(&op);
    if (variance.steps != 0 && (dims & variance.steps) == 0)
      continue;
    int64_t count = countWhole(dims, lanes), cost = costs.lookup(&op);
    auto reduce = dyn_cast<ReduceOp>(op);
    auto total = dyn_cast<TotalOp>(op);
    if ((total && (toDims(total.getDimensions()) & own) != 0) ||
        (isAlong && reduce && reduce.getCommutes()))
      perRow += count * crossingFactor * (cost + 1);
    else if (isAlong && isa<CollectiveOpInterface>(op))
      cost = crossingFactor * (cost + 1);
    if (llvm::is_contained(staged, &op) || (isa<ExchangeOp>(op) && isWhole))
      cost += stagingCost;
    if (lanes < 0 && getView(&op))
      cost = 1;
    ((dims & own) != 0 || lanes < 0 ? perVector : perRow) += count * cost;
  }
  if (countStateBytes(lanes) * width > 2 * stateBytes)
    perVector *= 2;
  constexpr int64_t scale = 64, longest = 4096;
  if (lanes < 0)
    return host.i64(perVector * scale);
  Int size = host(variance.fused.getSizes()[lanes]).max(1);
  if (!isWhole)
    size = size.min((variance.shared & own) != 0 ? getShare(lanes) : longest);
  Int row = (size.ceilDiv(width) * perVector + perRow) * scale;
  return isWhole ? row : row / size;
}

SmallVector<LaneChoice> CpuTiles::chooseLanes(Emitter &host) const {
  SmallVector<LaneChoice> choices;
  std::optional<Int> least;
  for (SmallVector<int> candidates = listCandidates(); int lanes : llvm::reverse(candidates)) {
    Int cost = estimate(lanes, host);
    choices.push_back({lanes, least ? cost <= *least : host.boolean(true)});
    least = least ? cost.min(*least) : cost;
  }
  std::ranges::reverse(choices);
  return choices;
}

bool CpuTiles::canBeWide(int lanes) const {
  return lanes >= 0 && variance.steps != 0 &&
         (variance.getDivided() & ~variance.shared & toDims(lanes)) != 0 &&
         listStaged(lanes).empty() && countStateBytes(lanes) * set.getLanes() * 2 <= stateBytes;
}

CpuTileAttr CpuTiles::getTile(int lanes, bool isWide, int level) const {
  FusedOp fused = variance.fused;
  int width = lanes < 0 ? 1 : set.getLanes();
  SmallVector<int64_t> extents(fused.getSizes().size(), 1);
  Operations staged = listStaged(lanes);
  Dims free = variance.getDivided() & ~variance.shared;
  if (lanes >= 0 && (free & toDims(lanes)) != 0) {
    auto fitting =
        static_cast<int64_t>(llvm::bit_floor<uint64_t>(stateBytes / countStateBytes(lanes)));
    extents[lanes] = variance.steps == 0 ? (staged.empty() ? mostLanes : transposedLanes)
                     : isWide            ? std::clamp<int64_t>(fitting, width, mostLanes)
                                         : width;
    free &= ~toDims(lanes);
  }
  // A transposed view is copied by blocks whose rows lie along its contiguous dimension.
  if (free != 0 && !variance.loop) {
    int64_t rows = listDims(free).back();
    bool needsRows = variance.steps == 0;
    for (Operation *op : staged) {
      auto strides = getView(op)->strides.getAsOperandRange();
      auto dense = llvm::find_if(strides, [](Value own) { return matchPattern(own, m_One()); });
      if (dense != strides.end() && (free & toDims(dense - strides.begin())) != 0) {
        rows = dense - strides.begin();
        needsRows = true;
      }
      needsRows |= dense == strides.end() && (variance.steps & toDims(lanes)) != 0;
    }
    extents[rows] = !needsRows ? 1 : staged.empty() ? transposedRows / 2 : transposedRows;
  }
  for (int64_t d : listDims(variance.whole | variance.shared))
    extents[d] = getShare(d);

  if (variance.steps != 0) {
    int64_t inner = listDims(variance.steps).back(), bytes = 0;
    for (Operation *op : staged) {
      int64_t own = getByteSize(getView(op)->element);
      for (int64_t d : listDims(variance.getDims(op) & ~variance.steps))
        own *= extents[d];
      bytes += own;
    }
    auto steps = static_cast<int64_t>(
        llvm::bit_floor<uint64_t>(stagedBytes / 4 / std::max<int64_t>(bytes, 1)));
    extents[inner] = staged.empty() ? 0 : std::clamp(steps, leastStagedSteps, mostStagedSteps);
    if (int64_t interval = variance.loop ? variance.loop->interval : 0)
      extents[inner] = std::max(extents[inner], interval);
  }
  int64_t cost = 1;
  for (Operation &op : *fused.getBody())
    cost += costs.lookup(&op) + (llvm::is_contained(staged, &op) ? stagingCost : 0);
  return CpuTileAttr::get(fused.getContext(), lanes, width, extents,
                          tuning.taskElements > 0 ? tuning.taskElements
                                                  : std::max<int64_t>(taskCost * width / cost, 1),
                          level,
                          level < 0          ? 1
                          : tuning.chunk > 0 ? tuning.chunk
                                             : chunkElements);
}

} // namespace kernelfuse::plan
