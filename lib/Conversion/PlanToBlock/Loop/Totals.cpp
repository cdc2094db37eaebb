// The totals of a loop: within a thread, a warp and a block.

#include "Frame.h"
#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace kernelfuse::schedule {

/// Where the order is free, so many chains overlap their latencies, if each is at least as long.
static constexpr size_t mostChains = 4;

static plan::Dims getOver(plan::TotalOp total) { return plan::toDims(total.getDimensions()); }

static SmallVector<int> listBits(int bits) {
  return llvm::map_to_vector(plan::listDims(bits), [](int64_t position) { return 1 << position; });
}

/// `state` is empty at the start of a chain.
Values Frame::addInput(plan::TotalOp total, ValueRange state, const Point &point) const {
  Int isThere = isValid(getOver(total), point);
  arith::MulFOp product = plan::findProducts(total);
  if (!state.empty() && product && llvm::all_of(product->getOperands(), [&](Value factor) {
        return factor.getParentBlock() != product->getBlock() || has(factor, point.front());
      }))
    return {e.select(isThere,
                     math::FmaOp::create(e, at(product.getLhs(), point),
                                         at(product.getRhs(), point), state.front()),
                     state.front())};
  Values input =
      e.selectEach(isThere, at(total.getInputs(), point), at(total.getIdentity(), point));
  return state.empty() ? input : e.combine(total.getCombinerAttr(), state, input);
}

Values Frame::combineInThread(plan::TotalOp total, const Point &point, int step,
                              ValueRange first) const {
  SmallVector<Point> parts = getPoints(getOver(total), step);
  // The chains of the thread's other points overlap with these too.
  size_t others = distribution.countPoints(loop.getDims(total.getOperation()) & ~plan::stepDim);
  States chains(total.getCommutes() ? std::clamp<size_t>(parts.size() / mostChains, 1,
                                                         llvm::divideCeil(mostChains, others))
                                    : 1);
  chains.front() = first;
  for (auto [number, part] : llvm::enumerate(parts)) {
    Point own = point;
    for (int64_t d : total.getDimensions())
      own[d] = part[d];
    Values &chain = chains[number % chains.size()];
    chain = addInput(total, chain, own);
  }
  for (size_t distance = 1; distance < chains.size(); distance *= 2)
    for (size_t i = 0; i < chains.size(); i += 2 * distance)
      chains[i] = e.combine(total.getCombinerAttr(), chains[i], chains[i + distance]);
  return chains.front();
}

Values Frame::shuffle(ValueRange state, int bit) const {
  return block::ShuffleOp::create(e, state.getTypes(), state, (site.thread & (warpLanes - 1)) ^ bit)
      .getResult();
}

Values Frame::combineLanes(plan::TotalOp total, ValueRange state, int bit) const {
  Values other = shuffle(state, bit);
  Int isEarlier = total.getCommutes() ? e.boolean(true) : (site.thread & bit).equals(0);
  return e.combine(total.getCombinerAttr(), e.selectEach(isEarlier, state, other),
                   e.selectEach(isEarlier, other, state));
}

/// The address of the warp's part of a result.
Int Frame::getPart(plan::TotalOp total, Value result, const plan::SharedArray &array) const {
  Int part = e.i32(0);
  for (auto bits = listBits(distribution.getBits(getOver(total)) & -warpLanes);
       int bit : llvm::reverse(bits))
    part = part * 2 + (site.thread / bit & 1);
  return site.getBuffer(result, array) +
         (part * (array.partPitch * getByteSize(result.getType()))).toWidth(64);
}

/// Whether no earlier thread has the same part, but for the lanes that `differ`.
Int Frame::isFirstInPart(plan::TotalOp total, int differ) const {
  int others = (site.tile.layout.threads - 1) &
               ~distribution.getBits(loop.getDims(total.getOperation())) &
               ~(distribution.getBits(getOver(total)) & -warpLanes) & ~differ;
  return others == 0 ? e.boolean(true) : (site.thread & others).equals(0);
}

void Frame::putStates(plan::TotalOp total, int step, const States &states) {
  for (auto [number, result] : llvm::enumerate(total.getResults()))
    set(result, step, llvm::map_to_vector(states, [number = number](const Values &state) {
          return state[number];
        }));
}

void Frame::combineParts(plan::TotalOp total, int step, ArrayRef<plan::SharedArray> arrays) {
  SmallVector<Point> points = getPoints(loop.getDims(total.getOperation()), step);
  States states(points.size());
  for (int part = 0; part < arrays.front().parts; ++part) {
    for (auto [result, array] : llvm::zip_equal(total.getResults(), arrays))
      read(result,
           site.getBuffer(result, array) + part * array.partPitch * getByteSize(result.getType()),
           array, step);
    for (auto [state, point] : llvm::zip_equal(states, points))
      state = part == 0 ? at(total.getResults(), point)
                        : e.combine(total.getCombinerAttr(), state, at(total.getResults(), point));
  }
  putStates(total, step, states);
}

void Frame::synchronize() const {
  if (distribution.getBits(~plan::Dims{0}) < warpLanes)
    block::SyncWarpOp::create(e);
  else
    block::SyncOp::create(e);
}

void Frame::combineThreads(plan::TotalOp total, int step, States states) {
  for (int bit : listBits(distribution.getBits(getOver(total)) % warpLanes))
    for (Values &state : states)
      state = combineLanes(total, state, bit);
  putStates(total, step, states);
  if (distribution.countWarps(getOver(total)) == 1)
    return;
  Writes writes;
  SmallVector<plan::SharedArray> arrays;
  for (Value result : total.getResults()) {
    arrays.push_back(site.tile.getScratch(result, distribution, getOver(total)));
    write(result, getPart(total, result, arrays.back()), arrays.back(), step,
          isFirstInPart(total, 0), writes);
  }
  synchronize();
  flush(e, writes);
  synchronize();
  combineParts(total, step, arrays);
}

void Frame::runTotal(plan::TotalOp total, int step) {
  combineThreads(
      total, step,
      llvm::map_to_vector(getPoints(loop.getDims(total.getOperation()), step),
                          [&](const Point &point) { return combineInThread(total, point, step); }));
}

Values Frame::getIdentities(plan::TotalOp total) const {
  Values identities;
  for (const Point &point : getPoints(loop.getDims(total.getOperation()), allSteps))
    identities.append(at(total.getIdentity(), point));
  return identities;
}

Values Frame::accumulate(plan::TotalOp total, int step, ValueRange totals) {
  Values next;
  for (const Point &point : getPoints(loop.getDims(total.getOperation()), allSteps))
    next.append(
        combineInThread(total, point, step, totals.slice(next.size(), total.getNumResults())));
  return next;
}

void Frame::finish(plan::TotalOp total, ValueRange totals) {
  States states;
  for (; !totals.empty(); totals = totals.drop_front(total.getNumResults()))
    states.emplace_back(totals.take_front(total.getNumResults()));
  combineThreads(total, allSteps, states);
  plan::Operations stores(total->getUsers());
  prepare(stores);
  for (Operation *store : stores)
    run(store, allSteps);
}

/// Each round of shuffles leaves a lane half of its points, so all rounds together take one shuffle
/// for each point.
void Frame::writeParts(plan::TotalOp total, int step, Writes &writes) {
  SmallVector<Point> points = getPoints(loop.getDims(total.getOperation()), step);
  States states = llvm::map_to_vector(
      points, [&](const Point &point) { return combineInThread(total, point, point.front()); });
  auto arrays = llvm::map_to_vector(total.getResults(),
                                    [&](Value result) { return site.tile.getArray(result); });
  auto getOffset = [&](const plan::SharedArray &array, const Point &point) {
    int64_t offset = 0;
    for (int64_t d : plan::listDims(array.dims))
      offset += array.getOffset(d, int64_t{point[d]});
    return offset;
  };
  SmallVector<Int> offsets(arrays.size(), e.i32(0));
  int halved = 0;
  for (int bit : listBits(distribution.getBits(getOver(total)) % warpLanes)) {
    size_t half = states.size() / 2;
    if (half == 0) {
      states.front() = combineLanes(total, states.front(), bit);
      continue;
    }
    Int isLow = (site.thread & bit).equals(0);
    for (size_t i = 0; i < half; ++i)
      states[i] =
          e.combine(total.getCombinerAttr(), e.selectEach(isLow, states[i], states[half + i]),
                    shuffle(e.selectEach(isLow, states[half + i], states[i]), bit));
    for (auto [offset, array] : llvm::zip_equal(offsets, arrays))
      offset = isLow.choose(e.i32(0), e.i32(getOffset(array, points[half]) -
                                            getOffset(array, points.front()))) +
               offset;
    states.truncate(half);
    halved |= bit;
  }
  Int wanted = isFirstInPart(total, halved);
  for (auto [number, result, array, offset] :
       llvm::enumerate(total.getResults(), arrays, offsets)) {
    Int buffer =
        getPart(total, result, array) + (offset * getByteSize(result.getType())).toWidth(64);
    // The points that are left come first, but need not make whole vectors.
    for (auto pieces = getPieces(buffer, array, result.getType(), step, /*hasVectors=*/halved == 0);
         const Piece &piece : ArrayRef(pieces).take_front(states.size())) {
      Write &made = writes.emplace_back(Write{{}, piece.address, wanted});
      for (const Point &point : piece.points)
        made.values.push_back(
            states[getNumber(array.dims, point) - getNumber(array.dims, points.front())][number]);
    }
  }
}

void Frame::readParts(plan::TotalOp total) {
  combineParts(total, allSteps, llvm::map_to_vector(total.getResults(), [&](Value result) {
                 return site.tile.getArray(result);
               }));
}

} // namespace kernelfuse::schedule
