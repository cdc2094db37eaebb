// The ops of a loop that take a value at other indices.

#include "Frame.h"
#include "kernelfuse/Target/ParameterLayout.h"

using namespace mlir;

namespace kernelfuse::schedule {

Value Frame::pick(plan::ExchangeOp exchange, const Point &point) const {
  Value picked;
  plan::Dims along = plan::toDims(exchange.getDimensions()) & loop.getDims(exchange.getSource());
  for (const Point &candidate : getPoints(along, allSteps)) {
    Point own = point;
    Int isIt = e.boolean(true);
    for (auto [d, index] : llvm::zip_equal(exchange.getDimensions(), exchange.getIndices()))
      if ((along >> d & 1) != 0) {
        own[d] = candidate[d];
        isIt = e(at(index, point)).equals(own[d]) & isIt;
      }
    picked = picked ? Value(e.select(isIt, at(exchange.getSource(), own), picked))
                    : at(exchange.getSource(), own);
  }
  return picked;
}

/// Where an exchange only puts one dimension in another's place, its source's array is its own.
static std::optional<plan::SharedArray>
rename(const plan::LoopTile &tile, plan::ExchangeOp exchange, const plan::SharedArray &array) {
  plan::SharedArray renamed = array;
  renamed.dims &= ~plan::toDims(exchange.getDimensions());
  for (auto [d, index] : llvm::zip_equal(exchange.getDimensions(), exchange.getIndices())) {
    auto plain = index.getDefiningOp<plan::IndexOp>();
    int to = plain ? static_cast<int>(plain.getDimension()) : 0;
    if ((plan::toDims(to) & tile.loop.whole & ~renamed.dims) == 0 ||
        tile.layout.getExtent(to) > tile.layout.getExtent(d))
      return std::nullopt;
    renamed.dims |= plan::toDims(to);
    renamed.pitches[to] = array.pitches[d];
    renamed.minor = array.minor == d ? to : renamed.minor;
  }
  return renamed;
}

void Frame::runExchange(plan::ExchangeOp exchange, int step) {
  Value source = exchange.getSource();
  SmallVector<Point> points = getPoints(loop.getDims(exchange.getResult()), step);
  if (site.tile.isInThread(exchange)) {
    for (const Point &point : points)
      put(exchange, point, pick(exchange, point));
    return;
  }
  plan::SharedArray array = site.tile.getScratch(source, distribution, 0);
  Int buffer = site.getBuffer(source, array);
  if (published.lookup_or(source, allSteps) != step) {
    published[source] = step;
    Writes writes;
    write(source, buffer, array, step, isFirst(array.dims), writes);
    synchronize();
    flush(e, writes);
    synchronize();
  }
  if (std::optional<plan::SharedArray> renamed = rename(site.tile, exchange, array))
    return read(exchange, buffer, *renamed, step);
  for (const Point &point : points) {
    SmallVector<Int> places;
    for (auto [first, place] : llvm::zip_equal(firsts, point))
      places.push_back(first + place);
    for (auto [d, index] : llvm::zip_equal(exchange.getDimensions(), exchange.getIndices()))
      places[d] = e(at(index, point)).toWidth(32) & (site.tile.layout.getExtent(d) - 1);
    Int offset = e.i32(0);
    for (int64_t d : plan::listDims(array.dims))
      offset = array.getOffset(d, places[d]) * getByteSize(source.getType()) + offset;
    put(exchange, point, loadShared(buffer + offset.toWidth(64), source.getType(), 1).front());
  }
}

} // namespace kernelfuse::schedule
