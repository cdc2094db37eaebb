// Where one thread is in a fused region, and its loads and stores.

#include "Cursor.h"

#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Support/Limits.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace kernelfuse::schedule {

static bool isMultiple(Int value, int64_t factor) {
  std::optional<int64_t> known = value.getConstant();
  return known && *known > 0 && *known % factor == 0;
}

Cursor::Cursor(Emitter &e, plan::FusedOp fused, const plan::Phases &phases, plan::TileAttr tile)
    : e(e), tile(tile), fused(fused), phases(phases) {
  thread = e(block::ThreadOp::create(e));
  laneInWarp = thread % warpLanes;
  lane = thread / tile.getColumnLanes() % tile.getLanes();
  warp = thread / warpLanes % tile.getWarps();
  plan::Extent extent = plan::getExtent(fused, phases, e);
  lines = extent.lines;
  length = extent.length;
  chains = lines.ceilDiv(tile.getLines());
  tiles = length.ceilDiv(tile.getLength()).max(1);
}

Values Cursor::split(Int flat, ArrayRef<int64_t> dimensions) {
  Values indices(dimensions.size());
  for (size_t i = dimensions.size(); i-- > 1;) {
    Int size = e(fused.getSizes()[dimensions[i]]), rest = flat / size;
    indices[i] = flat - rest * size;
    flat = rest;
  }
  if (!indices.empty())
    indices[0] = flat;
  return indices;
}

void Cursor::moveToChain(Int chain) {
  int sharing = tile.getColumnLanes() * tile.getLanes() * tile.getWarps();
  Int group = sharing == tile.getThreads() ? e.i32(0) : thread / sharing;
  Int first = (group * tile.getColumnLanes() + thread % tile.getColumnLanes()) * tile.getColumns();
  Int line = chain.toWidth(64) * tile.getLines() + first.toWidth(64);
  hasLine = isMultiple(lines, tile.getLines()) || tile.getLines() == tile.getColumns()
                ? e.boolean(true)
                : line < lines;
  lineIndices = split(line, phases.lineDimensions);
}

void Cursor::moveToTile(Int number, bool whole) {
  Int inTile = (warp * (tile.getStripes() * tile.getLanes()) + lane) * tile.getRun();
  Int first = number.toWidth(64) * tile.getLength();
  start = first + inTile.toWidth(64);
  whole |= isMultiple(length, tile.getLength());
  remaining =
      whole ? e.i32(tile.getLength()) : (length - first).min(tile.getLength()).toWidth(32) - inTile;
  isWhole = hasLine & (whole ? e.boolean(true) : length - first >= tile.getLength());
  remaining = e.select(hasLine, remaining, e.i32(0));
  axisIndices.clear();
}

void Cursor::moveToElement(Int position) {
  start = position;
  remaining = e.i32(1);
  isWhole = e.boolean(true);
  axisIndices.clear();
}

bool Cursor::hasWholeRuns() const {
  return tile.getAcross() || tile.getRun() == 1 || isMultiple(length, tile.getRun()) ||
         (tile.getVector() && !phases.allowsPartialVectors());
}

Values Cursor::access(function_ref<Values()> emit) {
  if (hasWholeRuns() || isWhole.getConstant() || tile.getStripes() == 1)
    return emit();
  auto emitWith = [&](Int known) {
    llvm::SaveAndRestore assumed(remaining, known);
    // What one branch computes, the code after it cannot use.
    llvm::SaveAndRestore forgotten(axisIndices);
    return emit();
  };
  return e.ifElse(
      isWhole, [&] { return emitWith(e.i32(tile.getLength())); },
      [&] { return emitWith(remaining); });
}

int Cursor::getDistance(int row) const {
  return row / tile.getRun() * tile.getLanes() * tile.getRun() + row % tile.getRun();
}

ArrayRef<Value> Cursor::getAxisIndices(int row) {
  if (!axisIndices.contains(row)) {
    Values indices;
    int inRun = row % tile.getRun();
    if (inRun > 0 && !tile.getAcross()) {
      // A run stays within the last axis.
      indices = Values(getAxisIndices(row - inRun));
      indices.back() = e(indices.back()) + (phases.isReverse() ? -inRun : inRun);
    } else {
      Int position = start + getDistance(row);
      indices = split(phases.isReverse() ? length - 1 - position : position, fused.getAxes());
    }
    axisIndices[row] = std::move(indices);
  }
  return axisIndices[row];
}

Value Cursor::getIndex(int64_t dimension, int row, int column) {
  if (const auto *axis = llvm::find(fused.getAxes(), dimension); axis != fused.getAxes().end())
    return getAxisIndices(row)[axis - fused.getAxes().begin()];
  Int index =
      e(lineIndices[llvm::find(phases.lineDimensions, dimension) - phases.lineDimensions.begin()]);
  return dimension == phases.lineDimensions.back() ? index + column : index;
}

Int Cursor::getLineAddress(const plan::View &view) {
  Int offset = e.i64(0);
  for (auto [d, index] : llvm::zip_equal(phases.lineDimensions, lineIndices))
    offset = e(index) * e(view.strides[d].get()) + offset;
  return e(view.address->get()) + offset * getByteSize(view.element);
}

/// With one axis, each address is a step from the one before. A constant stride then leaves a
/// constant for the instruction to hold, and any other leaves no multiples to take up registers.
Int Cursor::getRowAddress(const plan::View &view, Int lineAddress, int row,
                          ArrayRef<Piece> earlier) {
  int64_t bytes = getByteSize(view.element);
  if (fused.getAxes().size() == 1 && !earlier.empty()) {
    int64_t distance =
        getDistance(row) - getDistance(earlier.back().elements.front() / tile.getColumns());
    Int stride = e(view.strides[fused.getAxes().front()].get());
    return earlier.back().address + stride * (distance * (phases.isReverse() ? -bytes : bytes));
  }
  Int offset = e.i64(0);
  for (auto [d, index] : llvm::zip_equal(fused.getAxes(), getAxisIndices(row)))
    offset = e(index) * e(view.strides[d].get()) + offset;
  return lineAddress + offset * bytes;
}

SmallVector<Cursor::Piece> Cursor::getPieces(const plan::View &view, bool perLine) {
  Int lineAddress = getLineAddress(view);
  SmallVector<Piece> pieces;
  if (perLine || tile.getAcross()) {
    int columns = tile.getColumns();
    Int stride = columns > 1 ? e(view.strides[phases.lineDimensions.back()].get()) : e.i64(1);
    for (int row = 0; row < (perLine ? 1 : getRows()); ++row)
      pieces.push_back({perLine ? lineAddress : getRowAddress(view, lineAddress, row, pieces),
                        stride,
                        e.select(perLine ? hasLine : isValid(row), e.i32(columns), e.i32(0)),
                        llvm::to_vector(llvm::seq(row * columns, (row + 1) * columns)), columns > 1,
                        true, plan::isConstantZero(stride)});
    return pieces;
  }
  int run = tile.getRun();
  Int stride = e(view.strides[fused.getAxes().back()].get());
  bool broadcast = plan::isConstantZero(stride), vector = tile.getVector() && !broadcast;
  for (int row = 0; row < getRows(); row += run) {
    auto elements = llvm::to_vector(llvm::seq(row, row + run));
    // A vector starts at its lowest address, which a reverse sweep reaches last.
    if (vector && phases.isReverse())
      std::ranges::reverse(elements);
    pieces.push_back({getRowAddress(view, lineAddress, elements.front(), pieces),
                      phases.isReverse() && !vector ? stride * -1 : stride,
                      remaining - getDistance(row), elements, vector, hasWholeRuns(), broadcast});
  }
  return pieces;
}

Values Cursor::load(plan::LoadOp op, bool perLine, bool once) {
  Values values(perLine ? tile.getColumns() : tile.getElements());
  for (const Piece &piece : getPieces(*plan::getView(op), perLine)) {
    bool vector = piece.vector && !piece.broadcast;
    SmallVector<Type> types(piece.broadcast ? 1 : piece.elements.size(), op.getType());
    ValueRange loaded = block::LoadOp::create(e, types, piece.address, piece.stride, piece.count,
                                              vector, piece.whole, !op.getAliased(), once && vector)
                            .getValues();
    for (auto [i, element] : llvm::enumerate(piece.elements))
      values[element] = loaded[i % loaded.size()];
  }
  return values;
}

void Cursor::store(plan::StoreOp op, ValueRange values, bool once) {
  for (const Piece &piece : getPieces(*plan::getView(op), /*perLine=*/false)) {
    Values stored = llvm::map_to_vector(
        piece.elements, [&](int element) { return values[element % values.size()]; });
    block::StoreOp::create(e, stored, piece.address, piece.stride, piece.count, piece.vector,
                           piece.whole, once && piece.vector);
  }
}

void Cursor::storePerLine(plan::StoreOp op, ValueRange values, Int condition) {
  Piece piece = getPieces(*plan::getView(op), /*perLine=*/true).front();
  block::StoreOp::create(e, values, piece.address, piece.stride,
                         e.select(condition, piece.count, e.i32(0)), piece.vector, piece.whole,
                         /*once=*/false);
}

void Cursor::prefetch(plan::LoadOp op, Int tileNumber) {
  Int first = tileNumber.toWidth(64) * tile.getLength(),
      count = (length - first).min(tile.getLength());
  int64_t bytes = getByteSize(op.getType());
  Int low = getLineAddress(*plan::getView(op)) +
            (phases.isReverse() ? length - first - count : first) * bytes;
  Int from = (low + (vectorBytes - 1)) & -vectorBytes, to = (low + count * bytes) & -vectorBytes;
  e.ifThen(from < to, [&] { block::PrefetchOp::create(e, from, (to - from).toWidth(32)); });
}

} // namespace kernelfuse::schedule
