// Where one thread is in a fused region: its lines, its elements in the current tile, and their
// addresses.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/Phases.h"
#include "kernelfuse/Emit/Emitter.h"

namespace kernelfuse::schedule {

/// A thread's elements are numbered by row, and within a row by column. Its rows are its positions
/// along the line in the order of the sweep, and its columns are its lines.
class Cursor {
public:
  Cursor(Emitter &e, plan::FusedOp fused, const plan::Phases &phases, plan::TileAttr tile);

  /// The `chain`th set of lines that one tile covers.
  void moveToChain(Int chain);
  /// The `number`th tile along those lines, which is known to be `whole` or not.
  void moveToTile(Int number, bool whole = false);
  /// The one element at `position`, which is in range, for a tile of one element a thread.
  void moveToElement(Int position);

  int getRows() const { return tile.getRun() * tile.getStripes(); }
  /// Whether the row is inside a line that exists.
  Int isValid(int row) const { return remaining > getDistance(row); }
  /// Whether this thread makes the stores for its lines.
  Int isLeader() const { return hasLine & lane.equals(0) & warp.equals(0); }

  /// Emits accesses. If they might have to go element by element, a whole tile gets its own copy,
  /// which tests nothing.
  Values access(llvm::function_ref<Values()> emit);

  mlir::Value getIndex(int64_t dimension, int row, int column);
  /// Neighbouring elements that one access covers, from the lowest address if it is a vector.
  struct Piece {
    llvm::SmallVector<int> elements;
    Int count;
    bool vector, whole;
    /// Only for a view.
    Int address, stride;
    bool broadcast = false;
  };
  /// How the thread's elements, or with `perLine` its columns, lie along the region's last
  /// dimension.
  llvm::SmallVector<Piece> getPieces(bool perLine, bool broadcast = false);

  /// The components that move with the view's, which is just itself unless they are packed.
  int getChunk(const plan::View &view) const {
    return tile.getVector() && view.component ? view.component.getChunk() : 1;
  }
  /// For each component of the chunk, one value for each element, or with `perLine` for each
  /// column.
  llvm::SmallVector<Values, 1> load(plan::LoadOp op, bool perLine, bool once);
  /// The same, or only the view's own component. Nothing is stored unless the condition holds.
  void store(plan::StoreOp op, llvm::ArrayRef<Values> components, bool perLine, bool once,
             Int condition);
  /// Prefetches what the whole block loads through a contiguous view, in a tile of one line.
  void prefetch(plan::LoadOp op, Int tileNumber);

  Emitter &e;
  plan::TileAttr tile;
  /// The thread in its block, and in its warp. Its rank among the lanes and the warps of its line.
  Int thread, laneInWarp, lane, warp;
  /// The number of lines and their length, and the chains and tiles that cover them.
  Int lines, length, chains, tiles;
  Int hasLine;

private:
  using Value = mlir::Value;
  llvm::SmallVector<Piece> getPieces(const plan::View &view, bool perLine);
  /// The same for `chunk` components of each element, which are numbered by element and then by
  /// component.
  llvm::SmallVector<Piece> getPieces(const plan::View &view, bool perLine, int chunk);
  Int getLineOffset(const plan::View &view);
  Int getAddress(const plan::View &view, Int offset);
  Int getRowAddress(const plan::View &view, Int lineOffset, int row, llvm::ArrayRef<Piece> earlier);
  bool hasWholeRuns() const;
  int getDistance(int row) const;
  llvm::ArrayRef<Value> getAxisIndices(int row);
  Values split(Int flat, llvm::ArrayRef<int64_t> dimensions);

  plan::FusedOp fused;
  const plan::Phases &phases;
  Values lineIndices;
  /// The position of the thread's first row, and how far past it the line goes, within the tile.
  Int start, remaining;
  /// Whether the tile lies inside its lines.
  Int isWhole;
  llvm::DenseMap<int, Values> axisIndices;
};

} // namespace kernelfuse::schedule
