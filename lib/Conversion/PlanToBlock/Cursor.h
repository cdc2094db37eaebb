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
  Int isValid(int row) const;
  /// Whether this thread makes the stores for its lines.
  Int isLeader() const { return hasLine & lane.equals(0) & warp.equals(0); }

  /// Emits accesses. If they might have to go element by element, a whole tile gets its own copy,
  /// which tests nothing.
  Values access(llvm::function_ref<Values()> emit);
  /// A value for each element, as they best cross that branch: narrow ones share words.
  Values pack(const Values &elements) const;
  Values unpack(const Values &packed, mlir::Type type) const;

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
  /// column. `shifted` is added to each address.
  llvm::SmallVector<Values, 1> load(plan::LoadOp op, bool perLine, bool once, Int shifted);
  /// The same, or only the view's own component. Nothing is stored unless the condition holds.
  void store(plan::StoreOp op, llvm::ArrayRef<Values> components, bool perLine, bool once,
             Int condition);
  /// Fills the buffers of those of the loads that a staged tile reads from there.
  void stageIn(llvm::ArrayRef<plan::LoadOp> loads, bool once);
  /// Starts to fetch into L2 what the block loads in this tile.
  void prefetch(bool bulk);

  Emitter &e;
  plan::TileAttr tile;
  /// The thread in its block, and in its warp. Its rank among the lanes and the warps of its line.
  Int thread, laneInWarp, lane, warp;
  /// The number of lines and their length, and the chains and tiles that cover them.
  Int lines, length, chains, tiles;
  Int hasLine;
  /// The warp's buffer for the scatters that append.
  Int appendBuffer;

private:
  using Value = mlir::Value;
  llvm::SmallVector<Piece> getPieces(const plan::View &view, bool perLine);
  /// The same for `chunk` components of each element, which are numbered by element and then by
  /// component.
  llvm::SmallVector<Piece> getPieces(const plan::View &view, bool perLine, int chunk);
  // Staging.cpp
  void createBuffers();
  /// Where the lines' elements at a position start, and how far on those at the next one do.
  Int getRowStart(const plan::View &view, Int position);
  Int getRowBytes(const plan::View &view);
  /// The address that the warp's part of the view would start at, if the tile were whole.
  Int getStretchStart(const plan::View &view);
  llvm::SmallVector<Piece> getStagedPieces(mlir::Operation *access);
  void copy(mlir::Operation *access, bool constant, bool once);
  void stageOut(plan::StoreOp op, bool once);

  void prefetchInBulk(const plan::View &view);
  Int getLineOffset(const plan::View &view);
  Int getAddress(const plan::View &view, Int offset);
  Int getRowAddress(const plan::View &view, Int lineOffset, int row, llvm::ArrayRef<Piece> earlier);
  bool hasWholeRuns() const;
  bool branchesToAccess() const;
  bool packs(mlir::Type type) const;
  int getPieceLength(int row) const;
  int getDistance(int row) const;
  llvm::ArrayRef<Value> getAxisIndices(int row);
  Values split(Int flat, llvm::ArrayRef<int64_t> dimensions);

  plan::FusedOp fused;
  const plan::Phases &phases;
  Values lineIndices;
  llvm::DenseMap<mlir::Operation *, Int> buffers;
  /// Added to every address.
  Int shift;
  /// The positions of the tile's first row and of the thread's, and how far past that the line
  /// goes, within the tile.
  Int first, start, remaining;
  /// Whether the tile lies inside its lines.
  Int isWhole;
  llvm::DenseMap<int, Values> axisIndices;
};

} // namespace kernelfuse::schedule
