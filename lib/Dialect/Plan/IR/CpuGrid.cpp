// How a region is cut into tiles and tasks on the CPU. Nothing here knows the number of threads, so
// that number cannot change a result.

#include "kernelfuse/Dialect/Plan/IR/CpuGrid.h"

#include "kernelfuse/Target/InstructionSet.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kernelfuse::plan {

/// Tiles are narrowed until there are so many, but a row of one keeps several cache lines.
static constexpr int64_t wantedTiles = 16, leastLanes = 256;
/// Of all lines together, and of one launch.
static constexpr int64_t mostChunks = 128, mostTasks = 1024;
/// One thread would finish fewer before another is awake.
static constexpr int64_t leastTasks = 4;

Variance::Variance(FusedOp fused) : fused(fused), all((Dims{1} << fused.getSizes().size()) - 1) {
  if (fused.isLoop()) {
    loop.emplace(fused);
    steps = stepDim;
    whole = loop->whole;
    shared = loop->shared;
  } else if (!fused.getOps<CollectiveOpInterface>().empty()) {
    steps = toDims(fused.getAxes());
  }
  Dims lines = all & ~toDims(fused.getAxes());
  for (Operation &op : *fused.getBody()) {
    Dims own = getOwnDims(&op);
    int level = 0;
    for (Value used : getUsedValues(&op)) {
      Operation *source = used.getDefiningOp();
      own |= getDims(source);
      level = std::max(level, getLevel(source) + isa_and_present<CollectiveOpInterface>(source));
    }
    if (isa<ScanOp>(op) || isa<ScatterOp>(op))
      own = isa<ScanOp>(op) || (own & ~lines) != 0 ? all : lines;
    dims[&op] = loop ? loop->getDims(&op) : isa<ReduceOp>(op) ? lines : own;
    levels[&op] = level;
    if (isa<CollectiveOpInterface>(op))
      levelCount = std::max(levelCount, level + 1);
    if (isStore(&op))
      lacked |= ~getDims(&op) & all & ~steps;
  }
}

Dims Variance::getWorkDims(Operation *op) const {
  auto total = dyn_cast<TotalOp>(op);
  return isa<ReduceOp>(op) ? all : getDims(op) | (total ? toDims(total.getDimensions()) : 0);
}

Operations Variance::getOpsOfLevel(int level) const {
  Operations goals =
      llvm::filter_to_vector(llvm::make_pointer_range(*fused.getBody()), [&](Operation *op) {
        return level < levelCount ? isa<CollectiveOpInterface>(op) && getLevel(op) == level
                                  : isStore(op);
      });
  return Phases(fused).getSlice(
      goals, [&](Operation *op) { return isa<ReduceOp>(op) && getLevel(op) < level; });
}

bool isLibraryMath(Operation *op) {
  return isa<math::AcosOp, math::AcoshOp, math::AsinhOp, math::CoshOp, math::SinhOp, math::AsinOp,
             math::AtanOp, math::Atan2Op, math::AtanhOp, math::CbrtOp, math::CosOp, math::ErfOp,
             math::ErfcOp, math::ExpOp, math::Exp2Op, math::ExpM1Op, math::LogOp, math::Log10Op,
             math::Log1pOp, math::Log2Op, math::PowFOp, math::SinOp, math::TanOp, math::TanhOp>(op);
}

int64_t estimateCost(Operation *op, const SymbolTable &symbols) {
  int64_t cost = 0;
  auto addFunction = [&](StringRef name) {
    auto function = symbols.lookup<func::FuncOp>(name);
    cost += function.isExternal() ? 200 : estimateCost(function, symbols);
  };
  op->walk([&](Operation *inner) {
    llvm::TypeSwitch<Operation *>(inner)
        .Case([&](func::CallOp call) { addFunction(call.getCallee()); })
        .Case<ScanOp, ReduceOp, TotalOp>([&](auto own) { addFunction(own.getCombiner()); })
        .Case<LoadOp, StoreOp, arith::DivFOp, math::SqrtOp>([&](auto) { cost += 8; })
        .Case<GatherOp, ScatterOp>([&](auto) { cost += 40; })
        .Case<arith::ConstantOp, func::FuncOp, func::ReturnOp>([](auto) {})
        .Default([&](Operation *) { cost += isLibraryMath(inner) ? 30 : 1; });
  });
  return cost;
}

Reach getReach(const Variance &variance, Operation *op, int lanes) {
  if (lanes < 0 || (variance.getDims(op) & toDims(lanes)) == 0)
    return Reach::Uniform;
  View view = *getView(op);
  bool isRagged =
      lanes == 1 && llvm::any_of(view.bounds, [](WithinOp bound) { return bound.getPitch() != 0; });
  return matchPattern(view.strides[lanes].get(), m_One()) && !isRagged ? Reach::Contiguous
                                                                       : Reach::Staged;
}

CpuGrid::CpuGrid(const Variance &variance, CpuTileAttr tile, Emitter &e)
    : variance(variance), tile(tile), tiles(e.i64(1)), chunks(e.i64(1)), visitedChunks(e.i64(1)),
      e(e) {
  FusedOp fused = variance.fused;
  int lanes = tile.getLanes();
  auto getSize = [&](int64_t d) { return e(fused.getSizes()[d]); };
  auto divide = [](Int total, Int part) { return (total + part - 1) / part; };
  for (int64_t extent : tile.getExtents())
    extents.push_back(e.i64(extent));
  counts.assign(extents.size(), e.i64(1));
  auto count = [&](int64_t d) {
    counts[d] =
        divide((variance.lacked & toDims(d)) != 0 ? getSize(d).max(1) : getSize(d), extents[d]);
    tiles = counts[d] * tiles;
  };
  for (int64_t d : listDims(variance.getDivided()))
    if (d != lanes)
      count(d);
  if (lanes >= 0 && (variance.getDivided() & toDims(lanes)) != 0) {
    if (variance.steps != 0 && (variance.shared & toDims(lanes)) == 0 &&
        tile.getExtents()[lanes] > leastLanes) {
      Int pieces = divide(e.i64(wantedTiles), tiles.max(1))
                       .max(getSize(lanes).ceilDiv(tile.getExtents()[lanes]));
      extents[lanes] = (divide(getSize(lanes), pieces).ceilDiv(tile.getWidth()) * tile.getWidth())
                           .max(leastLanes);
    }
    count(lanes);
  }
  if (tile.getLevel() < 0)
    return;

  int64_t first = fused.getAxes().front();
  Int each = e.i64(1);
  for (int64_t d : listDims(variance.all & ~toDims(first)))
    each = ((variance.steps & toDims(d)) != 0 ? getSize(d) : getSize(d).min(extents[d])) * each;
  chunkLength = divide(e.i64(tile.getChunk()), each.max(1))
                    .max(divide(getSize(first), divide(e.i64(mostChunks), tiles.max(1))));
  if (first == lanes)
    chunkLength = chunkLength.ceilDiv(tile.getWidth()) * tile.getWidth();
  chunks = divide(getSize(first), chunkLength);
  if (tile.getLevel() < variance.levelCount || llvm::any_of(*fused.getBody(), [&](Operation &op) {
        return isStore(&op) && (variance.getDims(&op) & variance.steps) != 0;
      }))
    visitedChunks = chunks;
}

int64_t CpuGrid::getCapacity(int64_t dimension) const {
  int64_t extent = std::max<int64_t>(tile.getExtents()[dimension], 1);
  return dimension == tile.getLanes() ? llvm::alignToPowerOf2(extent, tile.getWidth()) : extent;
}

int64_t CpuGrid::getEntryBytes() const {
  int64_t bytes = 0;
  for (Operation *op : variance.fused.getOps<CollectiveOpInterface>())
    for (Type type : op->getResultTypes())
      bytes += getByteSize(type);
  for (int64_t d : listDims(variance.all & ~variance.steps))
    bytes *= getCapacity(d);
  return static_cast<int64_t>(llvm::alignToPowerOf2(bytes, cacheLineBytes));
}

Int CpuGrid::countTasks() const {
  Int items = tiles * visitedChunks, elements = e.product(variance.fused.getSizes());
  if (llvm::all_of(*variance.fused.getBody(), [&](Operation &op) {
        return !isStore(&op) || variance.getDims(&op) == variance.all;
      }))
    items = items.min(elements);
  // Scatters that combine need no atomics in one task, and their order is fixed.
  if (llvm::any_of(variance.fused.getOps<ScatterOp>(),
                   [](ScatterOp scatter) { return scatter.getCombiner().has_value(); }))
    return items.min(1);
  Int tasks = elements / tile.getTask();
  return (tasks < leastTasks).choose(e.i64(1), tasks.min(mostTasks)).min(items);
}

} // namespace kernelfuse::plan
