// Where a layout puts a loop's values: in which threads, and where in shared memory.

#include "kernelfuse/Dialect/Plan/IR/LoopTile.h"

#include "kernelfuse/Target/ParameterLayout.h"

using namespace mlir;

namespace kernelfuse::plan {

/// A thread picks one of so many registers sooner than it goes through shared memory.
static constexpr int mostPicked = 16;
/// Elements times steps.
static constexpr int mostReplayed = 64;

Layout Layout::get(LayoutAttr attribute) {
  Staging staging = attribute.getStaged() ? Staging::Staged : Staging::None;
  return {attribute.getThreads(),      attribute.getSteps(),
          attribute.getUnroll(),       Counts(attribute.getSpread()),
          Counts(attribute.getEach()), attribute.getMerged() ? Staging::Merged : staging,
          attribute.getResidents()};
}

LayoutAttr Layout::toAttribute(MLIRContext *context) const {
  return LayoutAttr::get(context, threads, steps, unroll, spread, each, isStaged(),
                         staging == Staging::Merged, residents);
}

int Distribution::getBits(Dims dims) const {
  int bits = 0;
  for (size_t d = 0; d < threads.size(); ++d)
    bits |= (dims >> d & 1) != 0 ? (threads[d] - 1) * apart[d] : 0;
  return bits;
}

int Distribution::countPoints(Dims dims) const {
  int points = 1;
  for (size_t d = 0; d < each.size(); ++d)
    points *= (dims >> d & 1) != 0 ? each[d] : 1;
  return points;
}

LoopTile::LoopTile(const Loop &loop, const Layout &layout)
    : loop(loop), layout(layout),
      holders{layout.spread, Counts(layout.spread.size(), 1), layout.each} {
  int apart = 1;
  for (int64_t d : loop.order)
    holders.apart[d] = std::exchange(apart, apart * holders.threads[d]);
  stagedBytes = addUpStagedBytes();
}

bool LoopTile::isSound() const {
  return stagedBytes <= maxSharedBytes && layout.steps <= loop.getMostSteps() &&
         (loop.keeps.empty() || layout.unroll <= loop.interval) &&
         (layout.threads == countWorkers() || !meetsInSteps()) &&
         llvm::all_of(listDims(loop.shared),
                      [&](int64_t d) {
                        return loop.getShare(d).value_or(layout.getExtent(d)) ==
                               layout.getExtent(d);
                      }) &&
         llvm::all_of(listDims(loop.whole), [&](int64_t d) {
           return loop.getSize(d).value_or(INT64_MAX) <= layout.getExtent(d);
         });
}

Distribution LoopTile::distribute(const Stage &stage) const {
  Counts ones(holders.threads.size(), 1);
  Distribution made{ones, ones, ones};
  SmallVector<int64_t> order = listDims(stage.dims);
  int64_t elements = 1;
  for (int64_t d : order)
    elements *= layout.getExtent(d);
  int run = 1;
  if (stage.leading) {
    llvm::erase(order, stage.leading.getAlong());
    order.push_back(stage.leading.getAlong());
    // A shorter vector is better than threads with nothing to do.
    run = static_cast<int>(
        std::clamp<int64_t>(elements / layout.threads, 1, stage.leading.getWidth()));
  }
  int apart = 1;
  for (int64_t d : llvm::reverse(order)) {
    made.threads[d] =
        std::clamp(layout.getExtent(d) / std::exchange(run, 1), 1, layout.threads / apart);
    made.each[d] = layout.getExtent(d) / made.threads[d];
    made.apart[d] = std::exchange(apart, apart * made.threads[d]);
  }
  return made;
}

SharedArray LoopTile::layOut(Value value, Dims dims, int minor, int parts) const {
  int64_t bytes = getByteSize(value.getType());
  SharedArray array{dims, minor, Counts(holders.threads.size(), 0), parts, 1, 0};
  if (minor >= 0) {
    array.pitches[minor] = 1;
    int64_t extent = layout.getExtent(minor), vector = vectorBytes / bytes;
    array.gap = extent > vector * vectorsInBanks ? vector : 0;
    array.partPitch = array.getOffset(minor, extent - 1) + 1;
    // Rows of an odd number of vectors start in different banks too.
    if (array.partPitch % (2 * vector) == 0 && dims != toDims(minor))
      array.partPitch += vector;
  }
  for (auto dimensions = listDims(dims); int64_t d : llvm::reverse(dimensions))
    if (d != minor)
      array.pitches[d] =
          static_cast<int>(std::exchange(array.partPitch, array.partPitch * layout.getExtent(d)));
  array.bytes = llvm::divideCeilSigned(array.partPitch * parts * bytes, vectorBytes) * vectorBytes;
  return array;
}

/// The steps take vectors along what each thread has several of, or else the stage does.
SharedArray LoopTile::getArray(Value value) const {
  Dims dims = loop.getDims(value);
  auto total = value.getDefiningOp<TotalOp>();
  bool isDrained = total && loop.isDrained(total);
  int minor = 0;
  for (const Stage &stage : loop.fed.contains(value) ? loop.feeds : loop.drains)
    if (stage.dims == dims && stage.leading)
      minor = stage.leading.getAlong();
  int most = 1;
  for (int64_t d : listDims(isDrained ? 0 : dims))
    if (holders.each[d] > most) {
      most = holders.each[d];
      minor = static_cast<int>(d);
    }
  return layOut(value, dims, minor,
                isDrained ? holders.countWarps(toDims(total.getDimensions())) : 1);
}

SharedArray LoopTile::getScratch(Value value, const Distribution &distribution, Dims over) const {
  Dims dims = loop.getDims(value) & ~stepDim;
  return layOut(value, dims, dims == 0 ? -1 : static_cast<int>(listDims(dims).back()),
                distribution.countWarps(over));
}

bool LoopTile::isInThread(ExchangeOp exchange) const {
  Dims along = toDims(exchange.getDimensions()) & loop.getDims(exchange.getSource());
  return holders.getBits(along) == 0 && holders.countPoints(along) <= mostPicked;
}

bool LoopTile::meetsInSteps() const {
  return countWorkers() > warpLanes && llvm::any_of(loop.meetings, [&](Operation *op) {
           if (auto exchange = dyn_cast<ExchangeOp>(op))
             return !isInThread(exchange);
           return loop.inOrder.contains(op) &&
                  holders.countWarps(toDims(cast<TotalOp>(op).getDimensions())) > 1;
         });
}

int64_t LoopTile::getStretch() const {
  if (loop.replayed.empty())
    return layout.steps;
  auto length = static_cast<int64_t>(
      llvm::PowerOf2Ceil(std::min(loop.getSize(0).value_or(loop.interval), loop.interval)));
  return std::max<int64_t>(length, layout.steps);
}

int LoopTile::countReplayedAtOnce() const {
  int points = 1;
  for (CarryOp carry : loop.replayed)
    points = std::max(points, holders.countPoints(loop.getDims(carry.getResult())));
  return std::clamp(mostReplayed / std::max(points, 4), layout.unroll, layout.steps);
}

int64_t LoopTile::getStashBytes() const {
  int64_t bytes = 0;
  for (CarryOp carry : loop.replayed)
    bytes += getByteSize(carry.getType()) * holders.countPoints(loop.getDims(carry.getResult()));
  return bytes * countSlots() * countWorkers();
}

int64_t LoopTile::addUpStagedBytes() const {
  int64_t bytes = 0;
  for (Value value : llvm::concat<const Value>(loop.fed, loop.handed))
    bytes += getArray(value).bytes;
  auto addTotal = [&](TotalOp total, const Distribution &own) {
    if (Dims over = toDims(total.getDimensions()); own.countWarps(over) > 1)
      for (Value result : total.getResults())
        bytes += getScratch(result, own, over).bytes;
  };
  llvm::SmallDenseSet<Value> exchanged;
  for (Operation *op : loop.meetings) {
    auto exchange = dyn_cast<ExchangeOp>(op);
    if (exchange && !isInThread(exchange) && exchanged.insert(exchange.getSource()).second)
      bytes += getScratch(exchange.getSource(), holders, 0).bytes;
    else if (!exchange && loop.inOrder.contains(op))
      addTotal(cast<TotalOp>(op), holders);
  }
  for (const Stage &stage : loop.drains)
    for (Operation *op : stage.ops)
      if (auto total = dyn_cast<TotalOp>(op))
        addTotal(total, distribute(stage));
  return bytes;
}

Int LoopTile::countBlocksAlong(int64_t dimension, Emitter &e) const {
  if ((loop.whole & toDims(dimension)) != 0)
    return e.i64(1);
  Int size = e(loop.fused.getSizes()[dimension]);
  for (Operation &op : *loop.fused.getBody())
    if (isStore(&op) && (loop.getDims(&op) & toDims(dimension)) == 0)
      return size.max(1).ceilDiv(layout.getExtent(dimension));
  return size.ceilDiv(layout.getExtent(dimension));
}

} // namespace kernelfuse::plan
