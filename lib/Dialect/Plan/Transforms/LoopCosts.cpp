// Estimates how long a loop takes with a layout: by the instructions that it issues, by what each
// block waits for, and by the bytes that it moves. The figures are an H100's.

#include "LoopCosts.h"

#include "kernelfuse/Layout/Bins.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Interfaces/CallInterfaces.h"

#include <cmath>

using namespace mlir;

namespace kernelfuse::plan {

// Latencies, in cycles.
static constexpr double arithmeticWait = 4.5, sharedWait = 30, barrierWait = 40, memoryWait = 1200;
// The bytes that a multiprocessor moves in a cycle: alone, and when all of them share the memory.
static constexpr double bytesAlone = 48, bytesTogether = 13;
// What each run of neighbours in memory costs besides its own bytes.
static constexpr double readRunBytes = 34, writtenRunBytes = 8;
// What a multiprocessor holds.
static constexpr double allRegisters = 65536, allSharedBytes = 227 << 10, allThreads = 2048,
                        allBlocks = 32;
/// Past these a thread spills, and the code outgrows the instruction cache.
static constexpr double mostRegisters = 232, mostInstructions = 2560;

static double countInstructions(Operation *op) {
  if (auto total = op->hasOneUse() ? dyn_cast<TotalOp>(*op->user_begin()) : TotalOp();
      total && findProducts(total))
    return 0;
  double count = 0;
  op->walk([&](Operation *inner) {
    if (isa<arith::DivFOp, CallOpInterface>(inner) ||
        (isa<math::MathDialect>(inner->getDialect()) && !isa<math::FmaOp, math::AbsFOp>(inner)))
      count += isa<math::Exp2Op>(inner) ? 3 : 6;
    else if (isa<GatherOp, ScatterOp>(inner))
      count += 8;
    else if (!isa<CarryOp, TotalOp, ExchangeOp, LoadOp, StoreOp>(inner))
      count += 1;
  });
  return count;
}

static double countWords(Value value) {
  return std::max<double>(static_cast<double>(getByteSize(value.getType())) / 4, 1);
}

static int countLaneBits(const Distribution &distribution, Dims over) {
  return llvm::popcount(static_cast<unsigned>(distribution.getBits(over) % warpLanes));
}

static double multiply(const auto &work, const Distribution &distribution) {
  double all = 0;
  for (auto [dims, each] : work)
    all += each * distribution.countPoints(dims);
  return all;
}

LoopCosts::Work LoopCosts::addUp(ArrayRef<Operation *> ops) const {
  Work work;
  for (Operation *op : ops)
    work[loop.getDims(op)] += countInstructions(op);
  return work;
}

double LoopCosts::findDepth(ArrayRef<CarryOp> from, ArrayRef<CarryOp> to) const {
  DenseMap<Operation *, double> depths;
  for (CarryOp carry : from)
    depths[carry] = 0;
  for (Operation &op : *loop.fused.getBody())
    if (loop.inOrder.contains(&op) && !isa<CarryOp>(op))
      for (Value used : getUsedValues(&op))
        if (auto found = depths.find(used.getDefiningOp()); found != depths.end()) {
          double through = found->second + countInstructions(&op) * arithmeticWait;
          depths[&op] = std::max(depths.lookup(&op), through);
        }
  double deepest = 0;
  for (CarryOp carry : to)
    deepest = std::max(deepest, depths.lookup(loop.getNext(carry).getDefiningOp()));
  return deepest;
}

LoopCosts::LoopCosts(const Loop &loop, ArrayRef<int64_t> sizes, const Architecture &architecture)
    : loop(loop), sizes(sizes), multiprocessors(architecture.multiprocessors),
      own(addUp(loop.inOrder.getArrayRef())) {
  replayed = addUp(loop.getInOrder(
      llvm::map_to_vector(loop.replayed, [&](CarryOp carry) { return loop.getNext(carry); })));
  for (const Stage &stage : llvm::concat<const Stage>(loop.feeds, loop.drains))
    stages.push_back(addUp(
        llvm::filter_to_vector(stage.slice, [&](Operation *op) { return !loop.isHanded(op); })));
  DenseSet<Value> invariants;
  for (Operation &op : *loop.fused.getBody()) {
    if (getView(&op) && (loop.getDims(&op) & stepDim) != 0 && !llvm::is_contained(loop.keeps, &op))
      accesses.push_back(&op);
    if (!loop.inOrder.contains(&op) || isa<CarryOp>(op))
      continue;
    for (Value used : getUsedValues(&op))
      if (used.getParentBlock() == op.getBlock() && (loop.getDims(used) & stepDim) == 0 &&
          invariants.insert(used).second)
        held[loop.getDims(used)] += countWords(used);
  }
  auto carries =
      llvm::to_vector_of<CarryOp>(llvm::concat<const CarryOp>(loop.carries, loop.replayed));
  depth = findDepth(carries, carries);
  for (CarryOp carry : carries) {
    chain = std::max(chain, findDepth(carry, carry));
    held[loop.getDims(carry.getResult())] += countWords(carry) * 1.5;
  }
  for (TotalOp total : loop.accumulators)
    for (Value result : total.getResults()) {
      held[loop.getDims(result)] += countWords(result);
      own[loop.getDims(result)] += 1;
    }
}

LoopCosts::Effort LoopCosts::getStep(const LoopTile &tile) const {
  const Distribution &holders = tile.holders;
  double unroll = tile.layout.unroll;
  Effort step{multiply(own, holders) + multiply(replayed, holders) + 8 / unroll,
              chain + (depth - chain + 2 * sharedWait) / unroll, multiply(held, holders)};
  for (CarryOp carry : loop.replayed) {
    double words = countWords(carry) * holders.countPoints(loop.getDims(carry.getResult()));
    step.registers += 2 * words * unroll;
    step.instructions += (words / 2 + 12) / unroll;
    step.shared += 2 * words / unroll;
    step.waits += tile.hasStashOnChip() ? 0 : memoryWait / 2 / unroll;
  }
  for (Value value : llvm::concat<const Value>(loop.fed, loop.handed)) {
    SharedArray array = tile.getArray(value);
    double points = holders.countPoints(array.dims),
           width = std::min(array.minor == 0 ? unroll : holders.each[array.minor],
                            4 / countWords(value));
    bool isFed = loop.fed.contains(value);
    double moves = points / width * (isFed && !loop.replayed.empty() ? 2 : 1);
    // A warp takes a cycle for a word in each lane, or half that where lanes share their vectors.
    bool isShared = (~holders.getBits(array.dims) & 3) != 0 && isFed;
    step.instructions += moves;
    step.shared += moves * std::max(width * countWords(value) / (isShared ? 2 : 1), 1.0);
    if (isFed || loop.inOrder.contains(value.getDefiningOp()))
      step.registers += points * countWords(value) *
                        (isFed && array.minor != 0 && loop.replayed.empty() ? 1 : unroll);
  }
  for (Operation *op : loop.meetings) {
    double points = holders.countPoints(loop.getDims(op));
    if (auto exchange = dyn_cast<ExchangeOp>(op)) {
      Dims along = toDims(exchange.getDimensions());
      bool isKnown = llvm::all_of(exchange.getIndices(), [&](Value index) {
        return holders.getBits(loop.getDims(index)) == 0;
      });
      if (tile.isInThread(exchange)) {
        step.instructions += isKnown ? 0 : points * holders.countPoints(along);
      } else {
        step.instructions +=
            2 * points + 3 * holders.countPoints(loop.getDims(exchange.getSource())) + 4;
        step.shared += points + holders.countPoints(loop.getDims(exchange.getSource()));
        step.waits += sharedWait + (tile.countWorkers() > warpLanes ? 2 * barrierWait : sharedWait);
      }
      continue;
    }
    Dims over = toDims(cast<TotalOp>(op).getDimensions());
    double results = op->getNumResults(), rounds = countLaneBits(holders, over),
           warps = holders.countWarps(over);
    step.instructions += results * points * holders.countPoints(over);
    if (!loop.inOrder.contains(op)) {
      step.instructions += rounds == 0 ? 0 : results * 4 * (points + rounds / unroll);
      step.shared += rounds == 0 ? 0 : results * (points + rounds / unroll);
      step.waits += rounds * sharedWait / unroll;
      continue;
    }
    step.instructions += results * points * (2 * rounds + (warps > 1 ? 2 * warps : 0));
    step.shared += results * points * (rounds + (warps > 1 ? warps : 0));
    step.waits += rounds * sharedWait + std::min(holders.countPoints(over), 4) * arithmeticWait +
                  (warps > 1 ? 2 * barrierWait + sharedWait : 0);
  }
  return step;
}

LoopCosts::Effort LoopCosts::getStages(const LoopTile &tile) const {
  Effort all{16, 2 * barrierWait + 2 * sharedWait, 0};
  for (auto [stage, work] :
       llvm::zip_equal(llvm::concat<const Stage>(loop.feeds, loop.drains), stages)) {
    Distribution own = tile.distribute(stage);
    all.instructions += multiply(work, own);
    auto addMoves = [&](Value value) {
      SharedArray array = tile.getArray(value);
      double width = std::min<double>(own.each[array.minor], 4 / countWords(value));
      all.instructions += array.parts * own.countPoints(array.dims) * (0.5 + 2 / width);
      all.shared += array.parts * own.countPoints(array.dims) * countWords(value);
    };
    llvm::for_each(stage.values, addMoves);
    for (Value value : stage.kept)
      all.registers += countWords(value) * own.countPoints(loop.getDims(value));
    for (Operation *op : llvm::concat<Operation *const>(stage.slice, stage.ops)) {
      if (loop.isHanded(op))
        llvm::for_each(op->getResults(), addMoves);
      std::optional<View> view = getView(op);
      if (!view)
        continue;
      double points = own.countPoints(loop.getDims(op)),
             width = std::min(view->access.getWidth(), own.each[view->access.getAlong()]);
      all.instructions += points * (0.5 + 8 / width) + 4;
      all.registers +=
          2 + (isLoad(op) ? points * std::max(static_cast<double>(getByteSize(view->element)) / 4,
                                              1 / width)
                          : points / 2);
    }
  }
  return all;
}

/// Those that other blocks move too come from the cache, and short runs take whole sectors.
double LoopCosts::getMovedBytes(const LoopTile &tile) const {
  double all = 0;
  for (Operation *op : accesses) {
    View view = *getView(op);
    Dims dims = loop.getDims(op);
    auto bytes = static_cast<double>(getByteSize(view.element));
    double run = bytes, share = 1;
    for (size_t d = 0; d < sizes.size(); ++d) {
      double extent = static_cast<double>(
          std::min<int64_t>(tile.layout.getExtent(static_cast<int64_t>(d)), sizes[d]));
      bool isAlong = std::cmp_equal(view.access.getAlong(), d),
           isAll = extent >= static_cast<double>(sizes[d]);
      if ((dims >> d & 1) != 0)
        bytes *= extent;
      else if (!isAll && isLoad(op))
        share = 0.25;
      // Whole rows join their neighbours.
      run = isAlong ? run * extent * (isAll ? 8 : 1) : run;
    }
    // A partial total is read again.
    share *= getSharedDims(op) != 0 ? 2 : 1;
    all += bytes * share *
           (std::max(sectorBytes / run, 1.0) + (isLoad(op) ? readRunBytes : writtenRunBytes) / run);
  }
  return all + (tile.hasStashOnChip()
                    ? 0
                    : static_cast<double>(2 * tile.getStashBytes() * tile.layout.steps) /
                          static_cast<double>(tile.getStretch()));
}

/// How large the partial totals are beside all else that the loop moves.
double LoopCosts::getPartialShare(const Layout &layout) const {
  double partial = 0, others = 1;
  for (Operation *op : accesses) {
    auto bytes = static_cast<double>(getByteSize(getView(op)->element));
    for (int64_t d : listDims(loop.getDims(op)))
      bytes *= static_cast<double>(sizes[d]);
    for (int64_t d : listDims(getSharedDims(op))) {
      double blocks = std::ceil(static_cast<double>(sizes[d]) / layout.getExtent(d));
      bytes *= cast<StoreOp>(op).getBins()
                   ? std::min(blocks, std::ceil(blocks / bins::mostTerms) * bins::bytesOfSum / 4)
                   : blocks;
    }
    (getSharedDims(op) != 0 ? partial : others) += bytes;
  }
  return partial / others;
}

static double countRegisters(double step, double stages) { return 28 + step + stages; }

double LoopCosts::countBlocks(const Layout &layout) const {
  double blocks = 1;
  for (int64_t d : loop.order)
    blocks *= std::ceil(static_cast<double>(sizes[d]) / layout.getExtent(d));
  return blocks;
}

double LoopCosts::countResidents(const LoopTile &tile, double registers) const {
  double threads = tile.layout.threads;
  return std::max(
      std::floor(std::min({allRegisters / std::min(registers, 255.0) / threads,
                           allSharedBytes / static_cast<double>(tile.getSharedBytes() + 1024),
                           allThreads / threads, allBlocks,
                           std::ceil(countBlocks(tile.layout) / multiprocessors)})),
      1.0);
}

int LoopCosts::countResidents(const Layout &layout) const {
  LoopTile tile(loop, layout);
  return static_cast<int>(
      countResidents(tile, countRegisters(getStep(tile).registers, getStages(tile).registers)));
}

/// The weights are fitted to the times of some 3,000 layouts of the layers.
double LoopCosts::estimate(const Layout &layout) const {
  LoopTile tile(loop, layout);
  Effort step = getStep(tile), staged = getStages(tile);
  double blocks = countBlocks(layout),
         steps = static_cast<double>(std::min<int64_t>(layout.steps, sizes.front()));
  double tilesInStretch = static_cast<double>(tile.getStretch()) / layout.steps;
  double visits = loop.replayed.empty() ? 1 : 2 - 1 / tilesInStretch;
  double registers = countRegisters(step.registers, staged.registers),
         residents = countResidents(tile, registers);
  double turns = std::ceil(blocks / multiprocessors),
         waves = turns <= 4 * residents ? std::ceil(turns / residents) : turns / residents + 0.5;
  double warps = static_cast<double>(layout.threads) / warpLanes,
         workers = static_cast<double>(tile.countWorkers()) / warpLanes;
  auto excess = [](double used, double most) { return std::max(used / most, 1.0); };

  // A block's first warps run the steps, and a warp's number decides its scheduler.
  double issue =
      turns *
      (steps * step.instructions * std::max(workers, std::min<double>(warps, schedulers)) +
       visits * staged.instructions * warps) /
      schedulers;
  double shared = turns * (0.75 * steps * step.shared * workers + visits * staged.shared * warps);
  double busy = steps * std::hypot(1.15 * step.instructions * excess(workers, schedulers),
                                   step.waits * (loop.replayed.empty() ? 0.6 : 1.05)) +
                visits * (1.9 * staged.instructions * excess(warps, schedulers) + staged.waits);
  double latency =
      waves *
      std::hypot(busy, 0.63 * memoryWait * (layout.isStaged() ? visits : steps / layout.unroll));
  double memory =
      getMovedBytes(tile) * std::max(blocks / multiprocessors / bytesTogether, turns / bytesAlone);
  double tiles = std::ceil(static_cast<double>(sizes.front()) / layout.steps);
  double cycles =
      tiles * std::hypot(std::hypot(issue, shared), latency, memory) + waves * memoryWait;

  double code = step.instructions * layout.unroll + staged.instructions;
  cycles *= std::pow(excess(registers, std::min(mostRegisters, allRegisters / layout.threads)), 3) *
            excess(code, mostInstructions) * (1 + code / 13e3);
  // Memory is worth some speed, the more so once it outgrows the operands.
  double partial = getPartialShare(layout);
  cycles *= (1 + partial / 10) * excess(partial, 1);
  return tile.isSound()
             ? cycles
             : cycles * 1e6 *
                   std::pow(excess(static_cast<double>(tile.getSharedBytes()), maxSharedBytes), 4);
}

} // namespace kernelfuse::plan
