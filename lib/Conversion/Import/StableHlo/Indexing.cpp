// StableHLO's gathers and scatters. The dimensions that indices move along become one axis.

#include "Importer.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using kernelfuse::kernel::getRank;

namespace kernelfuse::import::hlo {

/// How the domain, which is a gather's result or a scatter's updates, lies in the operand.
struct Importer::Windows {
  ArrayRef<int64_t> domain;
  /// For each dimension of the operand, that of the domain which runs along it, or -1.
  Dims places;
  /// The operand's dimensions that the index vector moves along, and where the indices have it.
  Dims moved;
  int64_t vector;
  /// The domain's dimension for each other one of the indices.
  Dims batch;
  /// The operand's dimensions that need an index, and those that the domain spans as they are.
  Dims indexed, direct;

  Dims getOrder() const { return llvm::to_vector(llvm::concat<const int64_t>(indexed, direct)); }
  Dims getDirectPlaces() const {
    return llvm::map_to_vector(direct, [&](int64_t d) { return places[d]; });
  }
};

static bool holdsIndices(Value tensor) {
  Type element = getElementTypeOrSelf(tensor);
  return element.isInteger() && !element.isInteger(1);
}

/// `fields` name the window's dimensions, the collapsed ones, the operand's and the indices'
/// batching ones, and those that the index vector moves along.
std::optional<Importer::Windows> Importer::readWindows(Op op, StringRef numbers,
                                                       ArrayRef<StringRef> fields,
                                                       ArrayRef<int64_t> domain) {
  auto read = [&](StringRef field) { return getField(op, numbers, field); };
  ArrayRef<int64_t> operand = getShape(op->getOperand(0)), indices = getShape(op->getOperand(1));
  int64_t rank = std::ssize(operand);
  Dims window = read(fields[0]), absent = read(fields[1]), batching = read(fields[2]),
       partners = read(fields[3]), vector = read("index_vector_dim");
  absent.append(batching);
  Windows made{domain, Dims(rank, -1), read(fields[4]), vector.empty() ? 0 : vector.front(),
               listOthers(window, std::ssize(domain))};
  Dims lines = listOthers(made.vector, std::ssize(indices));
  if (!holdsIndices(op->getOperand(1)) || !areDimensions(window, std::ssize(domain)) ||
      !areDimensions(absent, rank) || window.size() + absent.size() != operand.size() ||
      !areDimensions(llvm::to_vector(llvm::concat<int64_t>(made.moved, batching)), rank) ||
      !areDimensions(made.vector, std::ssize(indices) + 1) || lines.size() != made.batch.size() ||
      partners.size() != batching.size() || !areDimensions(partners, std::ssize(indices)) ||
      llvm::is_contained(partners, made.vector) ||
      std::ssize(made.moved) != (made.vector < std::ssize(indices) ? indices[made.vector] : 1))
    return std::nullopt;
  for (auto [line, place] : llvm::zip_equal(lines, made.batch))
    if (indices[line] != domain[place])
      return std::nullopt;
  for (auto [d, place] : llvm::zip_equal(listOthers(absent, rank), window))
    made.places[d] = place;
  for (auto [d, partner] : llvm::zip_equal(batching, partners))
    made.places[d] = made.batch[partner - (partner > made.vector)];
  for (int64_t d : llvm::seq(rank)) {
    int64_t size = made.places[d] < 0 ? std::min<int64_t>(1, operand[d]) : domain[made.places[d]];
    if (size > operand[d] || (size != operand[d] && llvm::is_contained(batching, d)))
      return std::nullopt;
    bool isDirect = made.places[d] >= 0 && size == operand[d] && !llvm::is_contained(made.moved, d);
    (isDirect ? made.direct : made.indexed).push_back(d);
  }
  return made;
}

Value Importer::toI64(Value index, bool isUnsigned) {
  if (!isUnsigned)
    return e(index).toSigned64();
  return arith::MinUIOp::create(e, e(index).toWidth(64), e.i64(INT64_MAX / 2));
}

/// Each element's row-major position in the indexed dimensions. A start that is out of range is
/// clamped, or else gives -1.
Value Importer::locate(Op op, const Windows &windows, bool clamps) {
  Value indices = op->getOperand(1);
  int64_t rank = std::ssize(windows.domain);
  Values parts{t.toRank(e.i64(0), rank)};
  for (int64_t d : windows.indexed) {
    Value start = t.toRank(e.i64(0), rank), within = start;
    if (const auto *at = llvm::find(windows.moved, d); at != windows.moved.end()) {
      start = indices;
      if (windows.vector < getRank(indices))
        start = t.dropUnits(t.slice(indices, windows.vector,
                                    e.getIndexAttr(at - windows.moved.begin()), e.getIndexAttr(1)),
                            windows.vector);
      start = align(start, windows.batch, rank);
    }
    if (int64_t place = windows.places[d]; place >= 0)
      within = t.iota(e.getIndexAttr(windows.domain[place]), place, rank);
    parts.append({start, within});
  }
  auto compute = [&](ValueRange x) {
    Int position = e(x[0]), exists = e.boolean(true);
    for (auto [number, d] : llvm::enumerate(windows.indexed)) {
      int64_t size = getShape(op->getOperand(0))[d], place = windows.places[d];
      Int start = e(toI64(x[1 + 2 * number], unsigneds.contains(indices)));
      if (clamps)
        start = start.min(size - (place < 0 ? 1 : windows.domain[place])).max(0);
      Int index = start + e(x[2 + 2 * number]);
      exists = clamps ? exists : index.isBelow(size) & exists;
      position = position * size + index;
    }
    return Values{exists.choose(position, e.i64(-1))};
  };
  return kernel::createMap(e, e.getLoc(), parts, compute).getResult(0);
}

/// The shape with its first dimensions made one.
static Dims mergeFirst(ArrayRef<int64_t> shape, size_t count) {
  Dims merged{ShapedType::getNumElements(shape.take_front(count))};
  llvm::append_range(merged, shape.drop_front(count));
  return merged;
}

Importer::Made Importer::gather(Op op) {
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  std::optional<Windows> windows =
      readWindows(op, "dimension_numbers",
                  {"offset_dims", "collapsed_slice_dims", "operand_batching_dims",
                   "start_indices_batching_dims", "start_index_map"},
                  shape);
  if (!windows)
    return std::nullopt;
  Value source = t.transpose(op->getOperand(0), windows->getOrder());
  source = reshape(source, mergeFirst(getShape(source), windows->indexed.size()));
  Dims places{0};
  for (int64_t place : windows->getDirectPlaces())
    places.push_back(place + 1);
  Value taken = t.gather(align(source, places, std::ssize(shape) + 1),
                         t.addUnits(locate(op, *windows, /*clamps=*/true), 0), 0);
  return Values{broadcast(t.dropUnits(taken, 0), shape)};
}

Importer::Made Importer::scatter(Op op) {
  Value base = op->getOperand(0), updates = op->getOperand(2);
  Type element = getElementTypeOrSelf(base);
  std::optional<Windows> windows =
      readWindows(op, "scatter_dimension_numbers",
                  {"update_window_dims", "inserted_window_dims", "input_batching_dims",
                   "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"},
                  getShape(updates));
  if (!windows || getElementTypeOrSelf(updates) != element || op->getNumRegions() != 1 ||
      !op->getRegion(0).hasOneBlock() || op->getRegion(0).getNumArguments() != 2 ||
      op->getRegion(0).front().empty())
    return std::nullopt;
  Region &body = op->getRegion(0);
  std::optional<kernel::Combiner> combiner = findName(body);
  if (combiner ? *combiner == kernel::Combiner::Mul && isa<FloatType>(element)
               : !llvm::equal(body.front().back().getOperands(), body.getArguments().take_back()))
    return refuse(op,
                  "has a body that is not supported; a scatter can replace, add, take a minimum "
                  "or a maximum, or combine integers by one op");

  // The updates' other dimensions become the axis, along which each has its own index.
  Dims direct = windows->getDirectPlaces(), order = listOthers(direct, getRank(updates));
  size_t count = order.size();
  Value indices = locate(op, *windows, /*clamps=*/false);
  Dims spread(getShape(indices));
  for (int64_t d : order)
    spread[d] = getShape(updates)[d];
  order.append(direct);
  auto arrange = [&](Value tensor, ArrayRef<int64_t> own, size_t merged) {
    tensor = t.transpose(tensor, own);
    return reshape(tensor, mergeFirst(getShape(tensor), merged));
  };
  auto unique = op->getAttrOfType<BoolAttr>("unique_indices");
  Dims inOperand = windows->getOrder();
  Value made = t.scatter(
      combiner, arrange(updates, order, count), arrange(base, inOperand, windows->indexed.size()),
      arrange(broadcast(indices, spread), order, count), 0, unique && unique.getValue());
  return Values{t.transpose(reshape(made, applyPermutation(getShape(base), inOperand)),
                            invertPermutationVector(inOperand))};
}

/// Each index along the axis, plus or less the start once that is clamped to `most`.
Value Importer::offsetIota(Value start, int64_t most, bool subtracts, int64_t size, int64_t axis,
                           int64_t rank) {
  Value line = t.iota(e.getIndexAttr(size), axis, rank);
  return t.mapOne(line, {line, start}, [&](ValueRange x) -> Value {
    Int first = e(toI64(x[1], unsigneds.contains(start))).min(most).max(0);
    return subtracts ? e(x[0]) - first : e(x[0]) + first;
  });
}

static bool isWindow(ValueRange starts, Value tensor, ArrayRef<int64_t> window) {
  return starts.size() == window.size() &&
         llvm::equal(window, getShape(tensor), std::less_equal()) &&
         llvm::all_of(starts,
                      [](Value start) { return holdsIndices(start) && getRank(start) == 0; });
}

Importer::Made Importer::dynamicSlice(Op op) {
  Value made = op->getOperand(0);
  ValueRange starts = op->getOperands().drop_front();
  ArrayRef<int64_t> window = getShape(op->getResult(0));
  if (!isWindow(starts, made, window))
    return std::nullopt;
  if (std::optional<kernel::MixedSizes> offsets =
          findOffsets(starts, made, window, /*isWritten=*/false))
    return Values{tensor::ExtractSliceOp::create(
        e, made, *offsets, getAsIndexOpFoldResult(e.getContext(), window),
        kernel::MixedSizes(window.size(), e.getIndexAttr(1)))};
  for (int64_t d : llvm::seq(getRank(made)))
    if (int64_t most = getShape(made)[d] - window[d]; most > 0)
      made = t.gather(
          made, offsetIota(starts[d], most, /*subtracts=*/false, window[d], d, getRank(made)), d);
  return Values{made};
}

/// Whether the result is only the next value of the carried tensor that it updates.
static bool isYieldedInPlace(Operation *op) {
  return op->hasOneUse() && *op->user_begin() == &op->getBlock()->back() &&
         op->use_begin()->getOperandNumber() + 1 ==
             cast<BlockArgument>(op->getOperand(0)).getArgNumber();
}

Importer::Made Importer::dynamicUpdateSlice(Op op) {
  Value base = op->getOperand(0), update = op->getOperand(1);
  ValueRange starts = op->getOperands().drop_front(2);
  ArrayRef<int64_t> window = getShape(update);
  if (!isWindow(starts, base, window) || getElementTypeOrSelf(base) != getElementTypeOrSelf(update))
    return std::nullopt;
  if (std::optional<kernel::MixedSizes> offsets =
          findOffsets(starts, base, window, /*isWritten=*/true);
      offsets && (llvm::all_of(*offsets, llvm::IsaPred<Attribute>) || isYieldedInPlace(op)))
    return Values{
        tensor::InsertSliceOp::create(e, update, base, *offsets, t.getSizes(update),
                                      kernel::MixedSizes(window.size(), e.getIndexAttr(1)))};
  Values positions;
  for (int64_t d : llvm::seq(getRank(base))) {
    int64_t size = getShape(base)[d];
    positions.push_back(
        offsetIota(starts[d], size - window[d], /*subtracts=*/true, size, d, getRank(base)));
    update = window[d] < size ? t.gather(update, positions.back(), d) : update;
  }
  return t.map(base, kernel::join({update, base}, positions), [&](ValueRange x) {
    Int isInside = e.boolean(true);
    for (auto [position, size] : llvm::zip_equal(x.drop_front(2), window))
      isInside = e(position).isBelow(size) & isInside;
    return Values{e.select(isInside, x[0], x[1])};
  });
}

} // namespace kernelfuse::import::hlo
