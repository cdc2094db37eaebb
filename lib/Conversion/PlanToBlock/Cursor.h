// Where one thread is in a fused region: its lines, its elements in the current tile, and their
// addresses.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/Grid.h"
#include "kernelfuse/Emit/Emitter.h"

namespace kernelfuse::schedule {

/// A thread's elements are numbered by row, and within a row by column. Its rows are its positions
/// along the line in the order of the sweep, and its columns are its lines.
class Cursor {
public:
  Cursor(Emitter &e, plan::FusedOp fused, const plan::Phases &phases, plan::Tile tile);

  /// The `chain`th set of lines that one tile covers.
  void moveToChain(Int chain);
  /// The `number`th tile along those lines, which is known to be `whole` or not.
  void moveToTile(Int number, bool whole = false);
  /// The one element at `position`, which is in range, for a tile of one element a thread.
  void moveToElement(Int position);

  /// The turns of the serial loop that this block makes.
  Int countOwnTurns();
  /// Calls `emit` with the cursor at one of those, and says whether this thread's lines have it.
  void inTurn(Int turn, bool mayBePast, llvm::function_ref<void(Int)> emit);

  int getRows() const { return tile.run * tile.stripes; }
  /// The positions from the tile's first to the line's end, or to the tile's, with no lead.
  Int countInTile() const { return (length - first).min(tile.getLength()); }
  /// Whether the row is inside a line that exists.
  Int isValid(int row) const;
  /// Whether a peeled tile's line starts at the row, which is not the first.
  Int isFirstInLine(int row) const { return tile.peeled ? ownLead.equals(row) : e.boolean(false); }
  /// Whether the line exists. Only in a staged tile may some of a thread's lines, and not all.
  Int hasColumn(int column) const;
  /// Whether this thread makes the stores for its lines.
  Int isLeader() const { return hasLine & lane.equals(0) & warp.equals(0); }

  Int getIndex(int64_t dimension, int element);
  Int isWithin(plan::WithinOp bound, int element);
  /// Neighbouring elements that one access covers, from the lowest address if it is a vector.
  struct Piece {
    llvm::SmallVector<int> elements;
    Int count;
    bool vector, whole;
    /// Only for a view.
    Int address, stride;
    bool broadcast = false;
    /// The first element that is there, if that may not be the first.
    std::optional<Int> from;
    /// Among `elements`, one that is loaded only to make up a vector.
    static constexpr int unused = -1;
  };
  /// How the thread's elements, or with `perLine` its columns, lie along the region's last
  /// dimension.
  llvm::SmallVector<Piece> getPieces(bool perLine, bool asVectors = true);

  /// The components that move with the view's, which is just itself unless they are packed.
  int getChunk(const plan::View &view) const {
    return tile.vector && view.component ? view.component.getChunk() : 1;
  }
  /// The pieces with their addresses in a view, to each of which `shift` is added. They cover
  /// `chunk` components of each element, which are numbered by element and then by component.
  llvm::SmallVector<Piece> getPieces(const plan::View &view, bool perLine, int chunk, Int shift);

  /// The address of the first element of the thread's line.
  Int getLineStart(const plan::View &view) { return getAddress(view, getLineOffset(view)); }
  // For a view in which the tile is one stretch of memory: where the lines' elements at a position
  // start, and how far on those at the next one do.
  Int getRowStart(const plan::View &view, Int position);
  Int getRowBytes(const plan::View &view);

  /// The rows that one access covers, from this one.
  int getPieceLength(int row) const;
  /// How far along the line a row is from the thread's first.
  int getDistance(int row) const;
  /// The same across lines. Lanes take a staged row's columns in turn, and so use different banks.
  int getColumnDistance(int column) const {
    return tile.staged ? column * tile.columnLanes : column;
  }

  Emitter &e;
  plan::FusedOp fused;
  const plan::Phases &phases;
  plan::Tile tile;
  /// The thread in its block, and in its warp. Its rank among the lanes and the warps of its line.
  Int thread, laneInWarp, lane, warp;
  /// The number of lines and their length, and the chains and tiles that cover them.
  Int lines, length, chains, tiles;
  /// The turns of the serial loop, for all parts together.
  Int turns;
  /// The number of the thread's first line, and whether that exists.
  Int line, hasLine;
  /// The position of the tile's first row.
  Int first;

private:
  using Value = mlir::Value;
  llvm::SmallVector<Piece> getPieces(const plan::View &view, bool perLine, Int shift);
  llvm::SmallVector<Piece> getTransposedPieces(const plan::View &view, Int shift);
  llvm::SmallVector<Piece> splitIntoColumns(llvm::ArrayRef<Piece> rows, int64_t elementBytes) const;
  Int getLineOffset(const plan::View &view);
  Int getAddress(const plan::View &view, Int offset);
  Int getRowAddress(const plan::View &view, Int lineOffset, int row, llvm::ArrayRef<Piece> earlier,
                    Int shift);
  bool hasWholeRuns() const;
  int64_t getLeastIndex(int64_t dimension, int element) const;
  bool isEven(const plan::View &view) const;
  llvm::ArrayRef<Value> getAxisIndices(int row);

  Values lineIndices, serialIndices;
  /// The position of the thread's first row, and how far past it the line goes, within the tile.
  Int start, remaining;
  /// In a peeled tile, the positions before the line, and those of them that this thread has.
  Int lead, ownLead;
  llvm::DenseMap<int, Values> axisIndices;
};

} // namespace kernelfuse::schedule
