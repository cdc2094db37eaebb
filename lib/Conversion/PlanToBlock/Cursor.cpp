// Where one thread is in a fused region, and where its elements are in memory.

#include "Cursor.h"

#include "Indices.h"
#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Support/Hardware.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "llvm/Support/SaveAndRestore.h"

#include <bit>

using namespace mlir;

namespace kernelfuse::schedule {

static bool isMultiple(Int value, int64_t factor) {
  std::optional<int64_t> known = value.getConstant();
  return known && *known > 0 && *known % factor == 0;
}

Cursor::Cursor(Emitter &e, plan::FusedOp fused, const plan::Phases &phases, plan::Tile tile)
    : e(e), fused(fused), phases(phases), tile(tile) {
  thread = e(block::ThreadOp::create(e));
  laneInWarp = thread % warpLanes;
  lane = thread / tile.columnLanes % tile.lanes;
  warp = thread / warpLanes % tile.warps;
  lead = e.i64(0);
  turns = plan::countTurns(fused, e);
  plan::Extent extent = plan::getExtent(fused, phases, e);
  lines = extent.lines;
  length = extent.length;
  chains = plan::countChains(fused, phases, tile, e);
  tiles = (length + tile.getLead()).ceilDiv(tile.getLength()).max(1);
}

void Cursor::moveToChain(Int chain) {
  int sharing = tile.columnLanes * tile.lanes * tile.warps;
  Int group = sharing == tile.threads ? e.i32(0) : thread / sharing;
  Int inTile = group * tile.columnLanes + thread % tile.columnLanes;
  if (tile.staged && tile.across) {
    hasLine = inTile.toWidth(64) < e(fused.getSizes().back());
    lineIndices =
        splitPosition(e, fused, chain.toWidth(64), ArrayRef(phases.lineDimensions).drop_back());
    lineIndices.push_back(inTile.toWidth(64));
    return;
  }
  line = chain.toWidth(64) * tile.getLines() + (inTile * tile.columns).toWidth(64);
  int inBlock = tile.getLines() * tile.repeats;
  hasLine = isMultiple(lines, inBlock) || inBlock == tile.columns ? e.boolean(true) : line < lines;
  lineIndices = splitPosition(e, fused, line, phases.lineDimensions);
  for (Operation &op : *fused.getBody())
    if (std::optional<plan::View> view = tile.peeled ? plan::getView(&op) : std::nullopt;
        view && view->hasMode(plan::AccessMode::Peeled)) {
      lead = (getLineStart(*view) / getByteSize(view->element)) & (tile.run - 1);
      break;
    }
}

void Cursor::moveToTile(Int number, bool whole) {
  Int inTile = (warp * (tile.stripes * tile.lanes) + lane) * tile.run;
  first = number.toWidth(64) * tile.getLength();
  start = first + inTile.toWidth(64);
  if (tile.peeled) {
    ownLead = e.select(start.equals(0), lead.toWidth(32), e.i32(0));
    start = start - lead;
  } else {
    whole |= isMultiple(length, int64_t{tile.getLength()} * tile.blocks);
  }
  remaining = whole ? e.i32(tile.getLength())
                    : (length + lead - first).min(tile.getLength()).toWidth(32) - inTile;
  remaining = e.select(hasLine, remaining, e.i32(0));
  axisIndices.clear();
}

Int Cursor::countOwnTurns() {
  // The lines of one block take equally many, as their threads synchronize in each.
  if (!fused.getDistributed() || tile.getLines() > 1)
    return plan::countTurnsOfPart(fused, e);
  Int parts = e(fused.getSizes().front());
  return (turns - e(lineIndices.front()) + parts - 1) / parts;
}

void Cursor::inTurn(Int turn, bool mayBePast, function_ref<void(Int)> emit) {
  Int index =
      fused.getDistributed() ? turn * e(fused.getSizes().front()) + e(lineIndices.front()) : turn;
  Int exists = mayBePast || (fused.getDistributed() && tile.getLines() > 1) ? index < turns
                                                                            : e.boolean(true);
  llvm::SaveAndRestore ownIndices(serialIndices, splitPosition(e, fused, index, fused.getSerial()));
  llvm::SaveAndRestore ownLine(hasLine, hasLine & exists);
  llvm::SaveAndRestore ownRest(remaining, e.select(exists, remaining, e.i32(0)));
  llvm::SaveAndRestore ownAxes(axisIndices);
  emit(exists);
}

void Cursor::moveToElement(Int position) {
  start = position;
  remaining = e.i32(1);
  axisIndices.clear();
}

bool Cursor::hasWholeRuns() const {
  if (tile.peeled)
    return false;
  return remaining.getConstant() == tile.getLength() || tile.across || tile.run == 1 ||
         isMultiple(length, tile.run) || (tile.vector && !phases.allowsPartialVectors());
}

Int Cursor::isValid(int row) const {
  // One test serves a run that is whole or not there at all.
  bool isWholeRun = !tile.across && hasWholeRuns();
  Int isBeforeEnd = remaining > getDistance(isWholeRun ? row - row % tile.run : row);
  return row < tile.getLead() ? isBeforeEnd & (ownLead <= row) : isBeforeEnd;
}

Int Cursor::hasColumn(int column) const {
  Int columns = e(plan::FusedOp(fused).getSizes().back());
  if (column == 0)
    return hasLine;
  if (columns.getConstant() >= (column + 1) * tile.columnLanes)
    return e.boolean(true);
  return e(lineIndices.back()) + getColumnDistance(column) < columns;
}

int Cursor::getPieceLength(int row) const {
  constexpr unsigned fromBuffer = 8;
  unsigned left = tile.run - row % tile.run;
  return static_cast<int>(std::bit_floor(tile.staged ? std::min(left, fromBuffer) : left));
}

int Cursor::getDistance(int row) const {
  return row / tile.run * tile.lanes * tile.run + row % tile.run;
}

ArrayRef<Value> Cursor::getAxisIndices(int row) {
  if (!axisIndices.contains(row)) {
    Values indices;
    int inRun = row % tile.run;
    if (inRun > 0 && !tile.across) {
      // A run stays within the last axis.
      indices = Values(getAxisIndices(row - inRun));
      indices.back() = e(indices.back()) + (phases.isReverse() ? -inRun : inRun);
    } else {
      Int position = start + getDistance(row);
      indices = splitPosition(e, fused, phases.isReverse() ? length - 1 - position : position,
                              fused.getAxes());
      // LLVM cannot see that the remainder is a multiple of the run.
      if (indices.size() > 1 && tile.movesRows() && !tile.across && !phases.isReverse() &&
          !fused.getOps<plan::GatherOp>().empty())
        indices.back() = e(indices.back()) & -tile.run;
    }
    axisIndices[row] = std::move(indices);
  }
  return axisIndices[row];
}

Int Cursor::getIndex(int64_t dimension, int element) {
  int row = element / tile.columns, column = element % tile.columns;
  if (const auto *axis = llvm::find(fused.getAxes(), dimension); axis != fused.getAxes().end())
    return e(getAxisIndices(row)[axis - fused.getAxes().begin()]);
  if (llvm::is_contained(fused.getSerial(), dimension))
    return e(serialIndices[dimension - fused.getDistributed()]);
  Int index =
      e(lineIndices[llvm::find(phases.lineDimensions, dimension) - phases.lineDimensions.begin()]);
  return dimension == phases.lineDimensions.back() ? index + getColumnDistance(column) : index;
}

Int Cursor::isWithin(plan::WithinOp bound, int element) {
  if (std::optional<int64_t> end = e(bound.getTo()).getConstant();
      end && tile.across && bound.getDimension() == phases.lineDimensions.back() &&
      getColumnDistance(element % tile.columns) >= *end)
    return e.boolean(false);
  if (bound.getWhole() && tile.vector)
    element -= element % (tile.across ? tile.columns : tile.run);
  Int from = e(bound.getFrom()), to = e(bound.getTo()),
      size = e(fused.getSizes()[bound.getDimension()]);
  std::optional<int64_t> least = from.getConstant();
  if (least && *least <= getLeastIndex(bound.getDimension(), element) &&
      (to >= size).getConstant() == 1)
    return e.boolean(true);
  unsigned bits =
      fused.getNear() && llvm::is_contained(fused.getAxes(), bound.getDimension()) ? 32 : 64;
  return (getIndex(bound.getDimension(), element) - from)
      .toWidth(bits)
      .isBelow((to - from).toWidth(bits));
}

/// For any thread that has the element.
int64_t Cursor::getLeastIndex(int64_t dimension, int element) const {
  ArrayRef<int64_t> axes = plan::FusedOp(fused).getAxes();
  int row = element / tile.columns;
  if (dimension != axes.back() || phases.isReverse() || tile.peeled)
    return 0;
  return axes.size() == 1 ? getDistance(row) : tile.across ? 0 : row % tile.run;
}

Int Cursor::getLineOffset(const plan::View &view) {
  Int offset = e.i64(0);
  for (auto [d, index] : llvm::zip_equal(phases.lineDimensions, lineIndices))
    offset = e(index) * e(view.strides[d].get()) + offset;
  // Outside the loop there are none, and the view has no strides there.
  for (auto [d, index] : llvm::zip(fused.getSerial(), serialIndices))
    offset = e(index) * e(view.strides[d].get()) + offset;
  return offset;
}

/// The address is added last, so that views with the same strides share the registers of an offset.
Int Cursor::getAddress(const plan::View &view, Int offset) {
  return e(view.address->get()) + offset * getByteSize(view.element);
}

/// Whether the view is known to go through all its axes in equal steps.
bool Cursor::isEven(const plan::View &view) const {
  plan::FusedOp region = fused;
  auto getStride = [&](int64_t d) { return e(view.strides[d].get()).getConstant(); };
  return llvm::all_of(llvm::zip(region.getAxes(), region.getAxes().drop_front()), [&](auto pair) {
    auto [outer, inner] = pair;
    std::optional<int64_t> step = getStride(inner),
                           size = e(region.getSizes()[inner]).getConstant();
    return step && size && getStride(outer) == *step * *size;
  });
}

/// With even steps, each address is a step from the one before. A constant stride then leaves a
/// constant for the instruction to hold, and any other leaves no multiples to take up registers.
Int Cursor::getRowAddress(const plan::View &view, Int lineOffset, int row, ArrayRef<Piece> earlier,
                          Int shift) {
  int64_t bytes = getByteSize(view.element);
  if (isEven(view)) {
    Int stride = e(view.strides[fused.getAxes().back()].get());
    if (earlier.empty()) {
      Int position = start + getDistance(row);
      position = phases.isReverse() ? length - 1 - position : position;
      return getAddress(view, position * stride + lineOffset) + shift;
    }
    int64_t distance =
        getDistance(row) - getDistance(earlier.back().elements.front() / tile.columns);
    return earlier.back().address + stride * (distance * (phases.isReverse() ? -bytes : bytes));
  }
  unsigned bits = fused.getNear() ? 32 : 64;
  Int offset = fused.getNear() ? e.i32(0) : lineOffset;
  for (auto [d, index] : llvm::zip_equal(fused.getAxes(), getAxisIndices(row)))
    offset = e(index).toWidth(bits) * e(view.strides[d].get()).toWidth(bits) + offset;
  return fused.getNear() ? getAddress(view, lineOffset) + shift + offset.toSigned64() * bytes
                         : getAddress(view, offset) + shift;
}

SmallVector<Cursor::Piece> Cursor::getPieces(bool perLine, bool asVectors) {
  SmallVector<Piece> pieces;
  if (perLine || tile.across) {
    int columns = tile.columns;
    for (int row = 0; row < (perLine ? 1 : getRows()); ++row)
      pieces.push_back({llvm::to_vector(llvm::seq(row * columns, (row + 1) * columns)),
                        e.select(perLine ? hasLine : isValid(row), e.i32(columns), e.i32(0)),
                        columns > 1 && asVectors, true});
    return pieces;
  }
  bool vector = tile.vector && asVectors;
  for (int row = 0; row < getRows(); row += getPieceLength(row)) {
    auto elements = llvm::to_vector(llvm::seq(row, row + getPieceLength(row)));
    // A vector starts at its lowest address, which a reverse sweep reaches last.
    if (vector && phases.isReverse())
      std::ranges::reverse(elements);
    pieces.push_back({elements, remaining - getDistance(row), vector, hasWholeRuns()});
  }
  if (tile.getLead() > 0)
    pieces.front().from = ownLead;
  return pieces;
}

SmallVector<Cursor::Piece> Cursor::getTransposedPieces(const plan::View &view, Int shift) {
  SmallVector<Piece> pieces;
  int width = view.access.getWidth(), columns = tile.columns;
  int64_t bytes = getByteSize(view.element);
  Int address = getRowAddress(view, getLineOffset(view), 0, {}, shift),
      pitch = e(view.strides[phases.lineDimensions.back()].get()) * bytes;
  for (int column = 0; column < columns; ++column)
    for (int row = 0; row < getRows(); row += width)
      pieces.push_back({llvm::map_to_vector(llvm::seq(row, row + width),
                                            [&](int each) { return each * columns + column; }),
                        e.select(isValid(row), e.i32(width), e.i32(0)), /*vector=*/true,
                        /*whole=*/true, address + pitch * column + getDistance(row) * bytes,
                        e.i64(1)});
  return pieces;
}

SmallVector<Cursor::Piece> Cursor::getPieces(const plan::View &view, bool perLine, Int shift) {
  if (view.hasMode(plan::AccessMode::Transposed))
    return getTransposedPieces(view, shift);
  Int lineOffset = getLineOffset(view), stride = e.i64(1);
  bool isAlong = !perLine && !tile.across;
  if (isAlong || tile.columns > 1)
    stride = e(view.strides[isAlong ? fused.getAxes().back() : phases.lineDimensions.back()].get());
  bool broadcast = plan::isConstantZero(stride);
  SmallVector<Piece> pieces =
      getPieces(perLine, !broadcast && !(tile.vector && view.hasMode(plan::AccessMode::Single)));
  for (auto [number, piece] : llvm::enumerate(pieces)) {
    piece.address = perLine ? getAddress(view, lineOffset)
                            : getRowAddress(view, lineOffset, piece.elements.front() / tile.columns,
                                            ArrayRef(pieces).take_front(number), shift);
    piece.stride = isAlong && phases.isReverse() && !piece.vector ? stride * -1 : stride;
    piece.broadcast = broadcast;
    piece.vector &= !view.component;
  }
  bool areSingle = tile.staged && tile.columns > 1 && !broadcast;
  return areSingle ? splitIntoColumns(pieces, getByteSize(view.element)) : pieces;
}

SmallVector<Cursor::Piece> Cursor::splitIntoColumns(ArrayRef<Piece> rows,
                                                    int64_t elementBytes) const {
  SmallVector<Piece> pieces;
  for (const Piece &row : rows)
    for (int column = 0; column < tile.columns; ++column)
      pieces.push_back({{row.elements[column]},
                        e.select(hasColumn(column), row.count, e.i32(0)),
                        /*vector=*/false,
                        /*whole=*/true,
                        row.address + row.stride * (getColumnDistance(column) * elementBytes),
                        row.stride});
  return pieces;
}

SmallVector<Cursor::Piece> Cursor::getPieces(const plan::View &view, bool perLine, int chunk,
                                             Int shift) {
  if (chunk == 1)
    return getPieces(view, perLine, shift);
  int64_t bytes = getByteSize(view.element), before = view.component.getIndex() % chunk * bytes;
  SmallVector<Piece> pieces;
  for (const Piece &piece : getPieces(view, perLine, shift)) {
    // Where the chunk is all of an element, neighbouring elements are one stretch of memory.
    size_t together = chunk == view.getPitch() || piece.broadcast ? piece.elements.size() : 1;
    for (size_t first = 0; first < piece.elements.size(); first += together) {
      auto skipped = static_cast<int64_t>(first);
      Piece &part =
          pieces.emplace_back(Piece{{},
                                    (piece.count - skipped) * chunk,
                                    true,
                                    piece.whole || together == 1 || piece.broadcast,
                                    piece.address + (skipped * view.getPitch() * bytes - before),
                                    e.i64(1),
                                    piece.broadcast});
      for (int element : ArrayRef(piece.elements).slice(first, together))
        llvm::append_range(part.elements, llvm::seq(element * chunk, (element + 1) * chunk));
    }
  }
  return pieces;
}

Int Cursor::getRowBytes(const plan::View &view) {
  return e(view.strides[fused.getAxes().front()].get()) * getByteSize(view.element);
}

Int Cursor::getRowStart(const plan::View &view, Int position) {
  Int column = tile.across ? e(lineIndices.back()) : e.i64(0);
  return getAddress(view, getLineOffset(view) - column) + position * getRowBytes(view);
}

} // namespace kernelfuse::schedule
