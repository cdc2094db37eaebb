// Moves a thread's elements of a loop between its registers, the views and shared memory.

#include "../Transfers.h"
#include "Frame.h"
#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Layout/Bins.h"
#include "kernelfuse/Target/ParameterLayout.h"

using namespace mlir;

namespace kernelfuse::schedule {

Values createLoad(Emitter &e, Type type, size_t count, Int address, Int wanted, bool constant,
                  bool shared) {
  return block::LoadOp::create(e, SmallVector<Type>(count, type), address, e.i64(1),
                               wanted.toWidth(32), /*from=*/Value(),
                               /*vector=*/count > 1, /*whole=*/true, constant, /*once=*/false,
                               shared)
      .getValues();
}

void createStore(Emitter &e, ValueRange values, Int address, Int wanted, bool shared) {
  block::StoreOp::create(e, values, address, e.i64(1), wanted.toWidth(32), /*from=*/Value(),
                         /*vector=*/values.size() > 1,
                         /*whole=*/true, /*once=*/false, shared);
}

void flush(Emitter &e, const Writes &writes) {
  for (const Write &write : writes)
    createStore(e, write.values, write.address, write.wanted, /*shared=*/true);
}

SmallVector<Point, 1> Frame::getRun(Point point, int along, int width) {
  SmallVector<Point, 1> points{point};
  while (std::ssize(points) < width) {
    ++point[along];
    points.push_back(point);
  }
  return points;
}

int Frame::getWidth(const plan::View &view) const {
  return view.hasMode(plan::AccessMode::Vector)
             ? std::min(view.access.getWidth(), distribution.each[view.access.getAlong()])
             : 1;
}

SmallVector<Frame::Piece, 0> Frame::getPieces(Operation *access) const {
  plan::View view = *plan::getView(access);
  plan::Dims dims = loop.getDims(access), divided = plan::getSharedDims(access);
  if (llvm::is_contained(loop.keeps, access))
    divided |= plan::stepDim;
  auto getStride = [&](int64_t d) { return e(view.strides[d].get()) * getByteSize(view.element); };
  auto getPer = [&](int64_t d) {
    auto store = cast<plan::StoreOp>(access);
    Int per = e(store.getPer()[d]);
    return d > 0 && store.getBins()
               ? e(store.getBins()).equals(0).choose(per, per * bins::mostTerms)
               : per;
  };
  // What changes from tile to tile comes last.
  Int base = e(view.address->get());
  for (auto dimensions = plan::listDims(dims | divided); int64_t d : llvm::reverse(dimensions))
    base = base + getStride(d) * ((divided >> d & 1) != 0 ? origins[d] / getPer(d)
                                                          : origins[d] + firsts[d].toWidth(64));
  int width = getWidth(view), along = width > 1 ? view.access.getAlong() : 0;
  SmallVector<Piece, 0> pieces;
  for (const Point &point : getPoints(dims, allSteps, along, width)) {
    Piece &piece =
        pieces.emplace_back(Piece{getRun(point, along, width), base, isValid(dims, point)});
    for (int64_t d : plan::listDims(dims))
      piece.address = point[d] == 0 ? piece.address : piece.address + getStride(d) * point[d];
    for (plan::WithinOp bound : view.bounds)
      piece.wanted = isWithin(bound, point) & piece.wanted;
  }
  return pieces;
}

/// The words that hold several narrow elements, or 0.
static size_t countWords(Type type, int width) {
  return getByteSize(type) < 4 ? getByteSize(type) * width / 4 : 0;
}

Values Frame::fetch(plan::LoadOp load) {
  int width = getWidth(*plan::getView(load));
  size_t words = countWords(load.getType(), width);
  Values fetched;
  for (const Piece &piece : getPieces(load))
    fetched.append(createLoad(e, words > 0 ? e.getI32Type() : load.getType(),
                              words > 0 ? words : width, piece.address, piece.wanted,
                              !load.getAliased(), /*shared=*/false));
  return fetched;
}

void Frame::accept(plan::LoadOp load, ValueRange &words) {
  plan::View view = *plan::getView(load);
  int width = getWidth(view), along = width > 1 ? view.access.getAlong() : 0;
  size_t packed = countWords(load.getType(), width);
  for (const Point &first : getPoints(loop.getDims(load.getResult()), allSteps, along, width)) {
    ValueRange own = words.take_front(packed > 0 ? packed : width);
    words = words.drop_front(own.size());
    for (auto [point, element] :
         llvm::zip_equal(getRun(first, along, width),
                         packed > 0 ? fromWords(e, own, load.getType(), width) : Values(own)))
      put(load, point, element);
  }
}

/// Of all the threads and blocks that have an element, the first stores it.
Int Frame::isStorer(Operation *store) const {
  plan::Dims dims = loop.getDims(store);
  Int stores = isFirst(dims);
  for (size_t d = 1; d < origins.size(); ++d)
    if (((dims | plan::getSharedDims(store)) >> d & 1) == 0)
      stores = origins[d].equals(0) & stores;
  return stores;
}

/// Mostly all terms exist and are finite, and then no branch keeps them from overlapping.
void Frame::addToBins(plan::StoreOp store, ArrayRef<Piece> pieces) {
  auto split = [&](const Piece &piece) {
    return bins::split(e, at(store.getValue(), piece.points.front()));
  };
  auto add = [&](const Piece &piece) {
    bins::Term term = split(piece);
    Int first = piece.address * 2 - e(store.getAddress());
    block::UpdateOp::create(e, kernel::Combiner::Add, term.multiple,
                            first + bins::getOffset(e(store.getBins()), term.bin));
  };
  Int isUsual = e.boolean(true);
  for (const Piece &piece : pieces)
    isUsual = piece.wanted & split(piece).isFinite & isUsual;
  e.ifThen(isUsual, [&] { llvm::for_each(pieces, add); });
  e.ifThen(!isUsual, [&] {
    for (const Piece &piece : pieces) {
      bins::Term term = split(piece);
      e.ifThen(piece.wanted & term.isFinite, [&] { add(piece); });
      e.ifThen(piece.wanted & !term.isFinite, [&] {
        block::UpdateOp::create(e, kernel::Combiner::Or, term.infinities, piece.address);
      });
    }
  });
}

void Frame::runStore(plan::StoreOp store) {
  Int stores = isStorer(store);
  SmallVector<Piece, 0> pieces = getPieces(store);
  auto storeEach = [&] {
    for (const Piece &piece : pieces)
      createStore(
          e,
          llvm::map_to_vector(piece.points,
                              [&](const Point &point) { return at(store.getValue(), point); }),
          piece.address, piece.wanted & stores, /*shared=*/false);
  };
  if (!store.getBins())
    return storeEach();
  Int isPlain = e(store.getBins()).equals(0);
  e.ifThen(isPlain, storeEach);
  e.ifThen(stores & !isPlain, [&] { addToBins(store, pieces); });
}

void Frame::runIndexed(Operation *op, int step) {
  plan::Indexed access = *plan::getIndexed(op);
  auto scatter = dyn_cast<plan::ScatterOp>(op);
  Int takesPart = scatter ? isStorer(op) : e.boolean(true);
  for (const Point &point : getPoints(loop.getDims(op), step)) {
    Int address =
        e(at(access.address, point)) + e(at(access.offset, point)) * getByteSize(access.element);
    Int wanted = e(at(access.condition, point)) & isValid(loop.getDims(op), point) & takesPart;
    if (!scatter)
      put(op->getResult(0), point,
          createLoad(e, access.element, 1, address, wanted, /*constant=*/true, /*shared=*/false)
              .front());
    else if (scatter.getCombiner())
      e.ifThen(wanted, [&] {
        block::UpdateOp::create(e, *scatter.getCombiner(), e.toBits(at(scatter.getValue(), point)),
                                address);
      });
    else
      createStore(e, at(scatter.getValue(), point), address, wanted, /*shared=*/false);
  }
}

SmallVector<Frame::Piece, 0> Frame::getPieces(Int buffer, const plan::SharedArray &array, Type type,
                                              int step, bool hasVectors) const {
  auto bytes = static_cast<int>(getByteSize(type));
  int along = std::max(array.minor, 0);
  int width = !hasVectors || array.minor < 0 || (along == 0 && step != allSteps)
                  ? 1
                  : std::min(distribution.each[along], vectorBytes / bytes);
  Int offset = e.i32(0);
  for (auto dimensions = plan::listDims(array.dims); int64_t d : llvm::reverse(dimensions))
    offset = array.getOffset(d, firsts[d]) * bytes + offset;
  Int base = buffer + offset.toWidth(64);
  SmallVector<Piece, 0> pieces;
  for (const Point &point : getPoints(array.dims, step, along, width)) {
    int64_t further = 0;
    for (int64_t d : plan::listDims(array.dims))
      further += array.getOffset(d, int64_t{point[d]}) * bytes;
    pieces.push_back({getRun(point, along, width), base + further, e.boolean(true)});
  }
  return pieces;
}

Values Frame::loadShared(Int address, Type type, size_t count) const {
  return createLoad(e, type, count, address, e.boolean(true), /*constant=*/false, /*shared=*/true);
}

void Frame::read(Value value, Int buffer, const plan::SharedArray &array, int step) {
  for (const Piece &piece : getPieces(buffer, array, value.getType(), step))
    for (auto [point, element] : llvm::zip_equal(
             piece.points, loadShared(piece.address, value.getType(), piece.points.size())))
      put(value, point, element);
}

void Frame::write(Value value, Int buffer, const plan::SharedArray &array, int step, Int wanted,
                  Writes &writes) {
  for (const Piece &piece : getPieces(buffer, array, value.getType(), step))
    writes.push_back(
        {llvm::map_to_vector(piece.points, [&](const Point &point) { return at(value, point); }),
         piece.address, wanted});
}

void Frame::read(Value value, int step) {
  if (has(value, step))
    return;
  plan::SharedArray array = site.tile.getArray(value);
  read(value, site.getBuffer(value, array), array, array.minor == 0 ? allSteps : step);
}

void Frame::write(Value value, Writes &writes) {
  plan::SharedArray array = site.tile.getArray(value);
  write(value, site.getBuffer(value, array), array, allSteps, isFirst(array.dims), writes);
}

} // namespace kernelfuse::schedule
