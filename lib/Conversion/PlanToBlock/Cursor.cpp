// Where one thread is in a fused region, and its loads and stores.

#include "Cursor.h"

#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Emit/Words.h"
#include "kernelfuse/Support/Limits.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "llvm/Support/SaveAndRestore.h"

#include <bit>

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
  chains = plan::countChains(fused, phases, tile, e);
  shift = e.i64(0);
  tiles = length.ceilDiv(tile.getLength()).max(1);
  createBuffers();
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
  Int inTile = (group * tile.getColumnLanes() + thread % tile.getColumnLanes()) * tile.getColumns();
  if (tile.getStaged() && tile.getAcross()) {
    hasLine = inTile.toWidth(64) < e(fused.getSizes().back());
    lineIndices = split(chain.toWidth(64), ArrayRef(phases.lineDimensions).drop_back());
    lineIndices.push_back(inTile.toWidth(64));
    return;
  }
  Int line = chain.toWidth(64) * tile.getLines() + inTile.toWidth(64);
  int inBlock = tile.getLines() * tile.getRepeats();
  hasLine =
      isMultiple(lines, inBlock) || inBlock == tile.getColumns() ? e.boolean(true) : line < lines;
  lineIndices = split(line, phases.lineDimensions);
}

void Cursor::moveToTile(Int number, bool whole) {
  Int inTile = (warp * (tile.getStripes() * tile.getLanes()) + lane) * tile.getRun();
  first = number.toWidth(64) * tile.getLength();
  start = first + inTile.toWidth(64);
  whole |= isMultiple(length, int64_t{tile.getLength()} * tile.getBlocks());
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

Int Cursor::isValid(int row) const {
  // One test serves a run that is whole or not there at all.
  bool isWholeRun = !tile.getAcross() && hasWholeRuns();
  return remaining > getDistance(isWholeRun ? row - row % tile.getRun() : row);
}

bool Cursor::branchesToAccess() const {
  return !tile.getStaged() && !hasWholeRuns() && !isWhole.getConstant() && tile.getStripes() > 1;
}

bool Cursor::packs(Type type) const {
  return branchesToAccess() && !type.isInteger(1) && getByteSize(type) < 4;
}

Values Cursor::pack(const Values &elements) const {
  return packs(elements.front().getType()) ? packWords(e, elements) : elements;
}

Values Cursor::unpack(const Values &packed, Type type) const {
  return packs(type) ? unpackWords(e, packed, SmallVector<Type>(tile.getElements(), type)) : packed;
}

Values Cursor::access(function_ref<Values()> emit) {
  if (!branchesToAccess())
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

int Cursor::getPieceLength(int row) const {
  constexpr unsigned fromBuffer = 8;
  unsigned left = tile.getRun() - row % tile.getRun();
  return static_cast<int>(std::bit_floor(tile.getStaged() ? std::min(left, fromBuffer) : left));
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

Int Cursor::getLineOffset(const plan::View &view) {
  Int offset = e.i64(0);
  for (auto [d, index] : llvm::zip_equal(phases.lineDimensions, lineIndices))
    offset = e(index) * e(view.strides[d].get()) + offset;
  return offset;
}

/// The address is added last, so that views with the same strides share the registers of an offset.
Int Cursor::getAddress(const plan::View &view, Int offset) {
  return e(view.address->get()) + shift + offset * getByteSize(view.element);
}

/// With one axis, each address is a step from the one before. A constant stride then leaves a
/// constant for the instruction to hold, and any other leaves no multiples to take up registers.
Int Cursor::getRowAddress(const plan::View &view, Int lineOffset, int row,
                          ArrayRef<Piece> earlier) {
  int64_t bytes = getByteSize(view.element);
  if (fused.getAxes().size() == 1 && !earlier.empty()) {
    int64_t distance =
        getDistance(row) - getDistance(earlier.back().elements.front() / tile.getColumns());
    Int stride = e(view.strides[fused.getAxes().front()].get());
    return earlier.back().address + stride * (distance * (phases.isReverse() ? -bytes : bytes));
  }
  Int offset = lineOffset;
  for (auto [d, index] : llvm::zip_equal(fused.getAxes(), getAxisIndices(row)))
    offset = e(index) * e(view.strides[d].get()) + offset;
  return getAddress(view, offset);
}

SmallVector<Cursor::Piece> Cursor::getPieces(bool perLine, bool broadcast) {
  SmallVector<Piece> pieces;
  if (perLine || tile.getAcross()) {
    int columns = tile.getColumns();
    for (int row = 0; row < (perLine ? 1 : getRows()); ++row)
      pieces.push_back({llvm::to_vector(llvm::seq(row * columns, (row + 1) * columns)),
                        e.select(perLine ? hasLine : isValid(row), e.i32(columns), e.i32(0)),
                        columns > 1 && !broadcast, true});
    return pieces;
  }
  bool vector = tile.getVector() && !broadcast;
  for (int row = 0; row < getRows(); row += getPieceLength(row)) {
    auto elements = llvm::to_vector(llvm::seq(row, row + getPieceLength(row)));
    // A vector starts at its lowest address, which a reverse sweep reaches last.
    if (vector && phases.isReverse())
      std::ranges::reverse(elements);
    pieces.push_back({elements, remaining - getDistance(row), vector, hasWholeRuns()});
  }
  return pieces;
}

SmallVector<Cursor::Piece> Cursor::getPieces(const plan::View &view, bool perLine) {
  Int lineOffset = getLineOffset(view), stride = e.i64(1);
  bool isAlong = !perLine && !tile.getAcross();
  if (isAlong || tile.getColumns() > 1)
    stride = e(view.strides[isAlong ? fused.getAxes().back() : phases.lineDimensions.back()].get());
  bool broadcast = plan::isConstantZero(stride);
  SmallVector<Piece> pieces = getPieces(perLine, broadcast);
  for (auto [number, piece] : llvm::enumerate(pieces)) {
    piece.address =
        perLine ? getAddress(view, lineOffset)
                : getRowAddress(view, lineOffset, piece.elements.front() / tile.getColumns(),
                                ArrayRef(pieces).take_front(number));
    piece.stride = isAlong && phases.isReverse() && !piece.vector ? stride * -1 : stride;
    piece.broadcast = broadcast;
    piece.vector &= !view.component;
  }
  return pieces;
}

SmallVector<Cursor::Piece> Cursor::getPieces(const plan::View &view, bool perLine, int chunk) {
  if (chunk == 1)
    return getPieces(view, perLine);
  int64_t bytes = getByteSize(view.element), before = view.component.getIndex() % chunk * bytes;
  SmallVector<Piece> pieces;
  for (const Piece &piece : getPieces(view, perLine)) {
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

SmallVector<Values, 1> Cursor::load(plan::LoadOp op, bool perLine, bool once, Int shifted) {
  llvm::SaveAndRestore everywhere(shift, shifted);
  plan::View view = *plan::getView(op);
  int chunk = getChunk(view);
  SmallVector<Values, 1> components(chunk,
                                    Values(perLine ? tile.getColumns() : tile.getElements()));
  bool isStaged = buffers.contains(op);
  for (const Piece &piece : isStaged ? getStagedPieces(op) : getPieces(view, perLine, chunk)) {
    SmallVector<Type> types(piece.broadcast ? chunk : piece.elements.size(), op.getType());
    ValueRange loaded =
        block::LoadOp::create(e, types, piece.address, piece.stride, piece.count,
                              piece.vector, piece.whole, !op.getAliased() && !isStaged, once && piece.vector, isStaged, /*again=*/!shifted.getConstant())
            .getValues();
    for (auto [i, number] : llvm::enumerate(piece.elements))
      components[number % chunk][number / chunk] = loaded[i % loaded.size()];
  }
  return components;
}

void Cursor::store(plan::StoreOp op, ArrayRef<Values> components, bool perLine, bool once,
                   Int condition) {
  int chunk = static_cast<int>(components.size());
  bool isStaged = buffers.contains(op);
  for (const Piece &piece : isStaged ? getStagedPieces(op) : getPieces(*plan::getView(op), perLine, chunk)) {
    Values stored = llvm::map_to_vector(
        piece.elements, [&](int number) { return components[number % chunk][number / chunk]; });
    block::StoreOp::create(e, stored, piece.address, piece.stride,
                           e.select(condition, piece.count, e.i32(0)), piece.vector, piece.whole,
                           once && piece.vector, isStaged);
  }
  if (isStaged)
    stageOut(op, once);
}

void Cursor::prefetchInBulk(const plan::View &view) {
  Int count = (length - first).min(tile.getLength());
  Int low = getRowStart(view, phases.isReverse() ? length - first - count : first);
  Int from = (low + (vectorBytes - 1)) & -vectorBytes,
      to = (low + count * getRowBytes(view)) & -vectorBytes;
  e.ifThen(from < to, [&] { block::PrefetchOp::create(e, from, (to - from).toWidth(32)); });
}

void Cursor::prefetch(bool bulk) {
  SmallVector<plan::View> stretches;
  for (plan::LoadOp load : fused.getOps<plan::LoadOp>()) {
    plan::View view = *plan::getView(load);
    // What several elements share is likely to be in the cache.
    if (llvm::any_of(load.getStrides(), plan::isConstantZero) ||
        (view.component && view.component.getIndex() > 0))
      continue;
    bool isOneStretch = tile.getAcross() ? tile.getStaged()
                        : tile.getLines() == 1 && fused.getAxes().size() == 1 &&
                          e(view.strides[fused.getAxes().front()].get()).getConstant() == view.getPitch();
    if (bulk && isOneStretch) {
      stretches.push_back(view);
      continue;
    }
    // A staged tile's threads have long runs, so the first piece of each does for all.
    SmallVector<Piece> pieces = getPieces(view, /*perLine=*/false);
    for (const Piece &piece : ArrayRef(pieces).take_front(tile.getStaged() ? 1 : pieces.size()))
      e.ifThen(piece.count > 0, [&] { block::PrefetchOp::create(e, piece.address, Value()); });
  }
  e.ifThen(thread.equals(0) & e.boolean(!stretches.empty()), [&] {
    for (const plan::View &view : stretches)
      prefetchInBulk(view);
  });
}

} // namespace kernelfuse::schedule
