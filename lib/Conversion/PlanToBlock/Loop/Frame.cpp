// Where a thread's elements of a loop lie, and the ops that need no other thread.

#include "Frame.h"

#include "kernelfuse/Dialect/Block/IR/BlockOps.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace kernelfuse::schedule {

Site::Site(Emitter &e, const plan::LoopTile &tile, Int block)
    : e(e), tile(tile), loop(tile.loop), thread(e(block::ThreadOp::create(e))), block(block),
      origins(tile.layout.spread.size()), start(Value(thread).getDefiningOp()) {
  for (int64_t d = std::ssize(origins) - 1; d > 0; --d) {
    Int blocks = tile.countBlocksAlong(d, e).max(1).toWidth(32);
    Int place = blocks.getConstant() == 1 ? e.i32(0) : d == 1 ? block : block % blocks;
    origins[d] = place.toWidth(64) * tile.layout.getExtent(d);
    block = block / blocks;
  }
}

Int Site::getBuffer(Value value, const plan::SharedArray &array) {
  auto [found, isNew] = buffers.try_emplace({value, array.dims, array.parts});
  if (isNew) {
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPoint(start);
    found->second = e(block::BufferOp::create(e, array.bytes, /*warps=*/0));
  }
  return found->second;
}

Frame::Frame(Site &site, plan::Distribution own)
    : site(site), e(site.e), loop(site.loop), distribution(std::move(own)), origins(site.origins) {
  for (auto [d, threads] : llvm::enumerate(distribution.threads)) {
    int each = distribution.each[d], extent = site.tile.layout.getExtent(static_cast<int64_t>(d));
    firsts.push_back(threads == 1 ? e.i32(0)
                                  : (site.thread / distribution.apart[d] & (threads - 1)) * each);
    Int size = e(loop.fused.getSizes()[d]);
    int64_t known = size.getConstant().value_or(0);
    counts.push_back(d == 0 || (known > 0 && known % extent == 0)
                         ? e.i32(each)
                         : (size - origins[d]).min(extent).toWidth(32) - firsts.back());
  }
}

Frame Frame::inTile(Int start, Int count) const {
  Frame made = *this;
  made.origins.front() = start;
  if (count.getConstant() != site.tile.layout.steps)
    made.counts.front() = count - firsts.front();
  return made;
}

Frame Frame::atSteps(Int start, Int local, int steps) const {
  Frame made = *this;
  made.distribution.each.front() = steps;
  made.origins.front() = start;
  made.firsts.front() = local;
  made.counts.front() = e.i32(steps);
  return made;
}

SmallVector<Point> Frame::getPoints(plan::Dims dims, int step, int along, int width) const {
  SmallVector<Point> points{Point(distribution.each.size(), 0)};
  if (step != allSteps) {
    points.front().front() = step;
    dims &= ~plan::stepDim;
  }
  for (int64_t d : plan::listDims(dims))
    for (Point point : std::exchange(points, {}))
      for (; point[d] < distribution.each[d]; point[d] += d == along ? width : 1)
        points.push_back(point);
  return points;
}

size_t Frame::getNumber(plan::Dims dims, const Point &point) const {
  size_t number = 0;
  for (auto [d, each] : llvm::enumerate(distribution.each))
    number = (dims >> d & 1) != 0 ? number * each + point[d] : number;
  return number;
}

Value Frame::at(Value value, const Point &point) const {
  if (value.getParentBlock() != loop.fused.getBody())
    return value;
  return values.at(value)[getNumber(loop.getDims(value), point)];
}

Values Frame::at(ValueRange operands, const Point &point) const {
  return llvm::map_to_vector(operands, [&](Value value) { return at(value, point); });
}

void Frame::put(Value value, const Point &point, Value element) {
  Values &elements = values[value];
  elements.resize(distribution.countPoints(loop.getDims(value)));
  elements[getNumber(loop.getDims(value), point)] = element;
}

bool Frame::has(Value value, int step) const {
  return values.contains(value) && at(value, getPoints(0, step).front());
}

Values Frame::get(Value value, int step) const {
  return llvm::map_to_vector(getPoints(loop.getDims(value), step),
                             [&](const Point &point) { return at(value, point); });
}

Values Frame::get(Value value, Value like, int step) const {
  return llvm::map_to_vector(getPoints(loop.getDims(like), step),
                             [&](const Point &point) { return at(value, point); });
}

void Frame::set(Value value, int step, ValueRange elements) {
  for (auto [point, element] : llvm::zip_equal(getPoints(loop.getDims(value), step), elements))
    put(value, point, element);
}

Int Frame::getIndex(int64_t dimension, const Point &point) const {
  return origins[dimension] + firsts[dimension].toWidth(64) + point[dimension];
}

Int Frame::isValid(plan::Dims dims, const Point &point) const {
  Int valid = e.boolean(true);
  for (int64_t d : plan::listDims(dims))
    valid = (counts[d] > point[d]) & valid;
  return valid;
}

Int Frame::isWithin(plan::WithinOp bound, const Point &point) const {
  Int index = getIndex(bound.getDimension(), point);
  if (bound.getPitch() != 0)
    index = getIndex(1, point) * static_cast<int64_t>(bound.getPitch()) + index;
  return (index - e(bound.getFrom())).isBelow(e(bound.getTo()) - e(bound.getFrom()));
}

Int Frame::isFirst(plan::Dims dims) const {
  int others = (site.tile.layout.threads - 1) & ~distribution.getBits(dims);
  return others == 0 ? e.boolean(true) : (site.thread & others).equals(0);
}

void Frame::runScalar(Operation *op, int step) {
  SetVector<Value> used = getUsedValues(op);
  for (const Point &point : getPoints(loop.getDims(op), step)) {
    if (auto index = dyn_cast<plan::IndexOp>(op)) {
      put(index, point, getIndex(index.getDimension(), point));
    } else if (auto bound = dyn_cast<plan::WithinOp>(op)) {
      put(bound, point, isWithin(bound, point));
    } else {
      IRMapping mapping;
      for (Value value : used)
        mapping.map(value, at(value, point));
      for (auto [result, element] :
           llvm::zip_equal(op->getResults(), e.clone(*op, mapping)->getResults()))
        put(result, point, element);
    }
  }
}

void Frame::run(Operation *op, int step) {
  if (op->getNumResults() > 0 && has(op->getResult(0), step))
    return;
  e.setLoc(op->getLoc());
  if (auto load = dyn_cast<plan::LoadOp>(op)) {
    Values words = fetch(load);
    ValueRange rest = words;
    accept(load, rest);
  } else if (auto store = dyn_cast<plan::StoreOp>(op)) {
    runStore(store);
  } else if (isa<plan::GatherOp, plan::ScatterOp>(op)) {
    runIndexed(op, step);
  } else if (auto total = dyn_cast<plan::TotalOp>(op)) {
    runTotal(total, step);
  } else if (auto exchange = dyn_cast<plan::ExchangeOp>(op)) {
    runExchange(exchange, step);
  } else {
    runScalar(op, step);
  }
}

void Frame::prepare(ArrayRef<Operation *> ops) {
  DenseSet<Value> needed;
  for (Operation *op : ops)
    needed.insert_range(getUsedValues(op));
  plan::Operations missing;
  for (Operation &op : llvm::reverse(*loop.fused.getBody()))
    if ((loop.getDims(&op) & plan::stepDim) == 0 && llvm::any_of(op.getResults(), [&](Value own) {
          return needed.contains(own) && !values.contains(own);
        })) {
      missing.push_back(&op);
      needed.insert_range(getUsedValues(&op));
    }
  for (Operation *op : llvm::reverse(missing))
    run(op, allSteps);
}

} // namespace kernelfuse::schedule
