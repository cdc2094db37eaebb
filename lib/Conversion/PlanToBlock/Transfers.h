// Moves one thread's elements between its registers and the views.
#pragma once

#include "Cursor.h"

namespace kernelfuse::schedule {

/// Between elements and the words that they make in memory, where a condition takes a byte.
Values toWords(Emitter &e, mlir::ValueRange elements);
Values fromWords(Emitter &e, mlir::ValueRange words, mlir::Type type, size_t count);

class Transfers {
public:
  /// Makes the buffers that the cursor's tile needs.
  explicit Transfers(Cursor &cursor);

  /// For each component of the view's chunk, one value for each element, or with `perLine` for each
  /// column. `shift` is added to each address, and is no constant where the view was loaded before.
  llvm::SmallVector<Values, 1> load(plan::LoadOp op, bool perLine, bool once, Int shift);
  /// The same, or only the view's own component. Nothing is stored unless the condition holds.
  void store(plan::StoreOp op, llvm::ArrayRef<Values> components, bool perLine, bool once,
             Int condition);

  // Staging.cpp
  /// Fills the buffers of those of the loads that a staged tile reads from there.
  void stageIn(llvm::ArrayRef<plan::LoadOp> loads, bool once);

  // Append.cpp
  bool canAppend(plan::ScatterOp scatter) const;
  /// Takes the scatter's operands for each of the thread's elements.
  void append(plan::ScatterOp scatter, mlir::ValueRange values, mlir::ValueRange offsets,
              mlir::ValueRange conditions);

private:
  using Piece = Cursor::Piece;
  using Pieces = llvm::SmallVector<Piece>;
  Pieces getPieces(mlir::Operation *access, bool perLine, int chunk, Int shift);

  /// Loads a piece with all the tests that it needs.
  Values loadPiece(plan::LoadOp op, const Piece &piece, size_t size, bool once, bool again);
  void storePiece(plan::StoreOp op, const Piece &piece, mlir::ValueRange values, bool once);

  // Bounds.cpp
  Pieces cut(const plan::View &view, const Pieces &pieces);
  Pieces cover(const plan::View &view, const Piece &piece);
  Pieces cutSingles(const plan::View &view, const Piece &piece);
  Piece cutVector(const plan::View &view, Piece piece, int64_t distance, int64_t size);

  // Turning.cpp
  Values loadTurned(plan::LoadOp op);

  // Ends.cpp
  /// Whether the pieces are several vectors, of which one may be cut short by the line's end.
  bool hasTail(const Pieces &pieces, const plan::View &view) const;
  Piece findTail(const Pieces &pieces, mlir::Type type);
  llvm::SmallVector<Values> loadWithTail(plan::LoadOp op, const Pieces &pieces, bool once,
                                         bool again);
  void storeWithTail(plan::StoreOp op, const Pieces &pieces, llvm::ArrayRef<Values> values,
                     bool once);

  // Staging.cpp
  /// One for each warp.
  Int createBuffer(int64_t bytes);
  void createStagingBuffers();
  /// The address that the warp's part of the view would start at, if the tile were whole.
  Int getStretchStart(const plan::View &view);
  Pieces getStagedPieces(mlir::Operation *access, Int shift);
  void copy(mlir::Operation *access, bool constant, bool once);
  void stageOut(plan::StoreOp op, bool once);

  Cursor &cursor;
  Emitter &e;
  plan::Tile tile;
  /// The warp's buffers, for each view that is staged or turned, and for the scatters that append.
  llvm::DenseMap<mlir::Operation *, Int> buffers;
  Int appendBuffer;
};

} // namespace kernelfuse::schedule
