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
  /// One value for each element, or with `perLine` for each column.
  Values load(plan::LoadOp op, bool perLine, bool once);
  void store(plan::StoreOp op, mlir::ValueRange values, bool once);
  void storePerLine(plan::StoreOp op, mlir::ValueRange values, Int condition);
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
  /// Neighbouring elements that one access covers.
  struct Piece {
    Int address, stride, count;
    llvm::SmallVector<int> elements;
    bool vector, whole, broadcast;
  };
  llvm::SmallVector<Piece> getPieces(const plan::View &view, bool perLine);
  Int getLineAddress(const plan::View &view);
  Int getRowAddress(const plan::View &view, Int lineAddress, int row,
                    llvm::ArrayRef<Piece> earlier);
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
