// Moves one thread's elements between its registers and the views.

#include "Transfers.h"

#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Layout/StagingLayout.h"

using namespace mlir;

namespace kernelfuse::schedule {

Transfers::Transfers(Cursor &cursor) : cursor(cursor), e(cursor.e), tile(cursor.tile) {
  if (tile.getStaged())
    createStagingBuffers();
  if (tile.getLines() == 1 && llvm::any_of(cursor.fused.getOps<plan::ScatterOp>(),
                                           std::mem_fn(&plan::ScatterOp::getAppends)))
    appendBuffer = createBuffer(getBufferBytes(appendedBytes));
}

Transfers::Pieces Transfers::getPieces(Operation *access, bool perLine, int chunk, Int shift) {
  return buffers.contains(access) ? getStagedPieces(access, shift)
                                  : cursor.getPieces(*plan::getView(access), perLine, chunk, shift);
}

SmallVector<Values, 1> Transfers::load(plan::LoadOp op, bool perLine, bool once, Int shift) {
  int chunk = cursor.getChunk(*plan::getView(op));
  bool isStaged = buffers.contains(op), again = !shift.getConstant();
  Pieces pieces = getPieces(op, perLine, chunk, shift);
  auto loadPiece = [&](const Piece &piece) -> Values {
    SmallVector<Type> types(piece.broadcast ? chunk : piece.elements.size(), op.getType());
    return block::LoadOp::create(e, types, piece.address, piece.stride, piece.count, piece.vector,
                                 piece.whole, !op.getAliased() && !isStaged, once && piece.vector,
                                 isStaged, again)
        .getValues();
  };
  SmallVector<Values> loaded = hasTail(pieces, op.getType())
                                   ? loadWithTail(op, pieces, once, again)
                                   : llvm::map_to_vector(pieces, loadPiece);
  SmallVector<Values, 1> components(chunk,
                                    Values(perLine ? tile.getColumns() : tile.getElements()));
  for (auto [piece, values] : llvm::zip_equal(pieces, loaded))
    for (auto [i, number] : llvm::enumerate(piece.elements))
      components[number % chunk][number / chunk] = values[i % values.size()];
  return components;
}

void Transfers::store(plan::StoreOp op, ArrayRef<Values> components, bool perLine, bool once,
                      Int condition) {
  int chunk = static_cast<int>(components.size());
  Pieces pieces = getPieces(op, perLine, chunk, e.i64(0));
  SmallVector<Values> stored;
  for (Piece &piece : pieces) {
    piece.count = e.select(condition, piece.count, e.i32(0));
    stored.push_back(llvm::map_to_vector(
        piece.elements, [&](int number) { return components[number % chunk][number / chunk]; }));
  }
  if (hasTail(pieces, op.getValue().getType()))
    return storeWithTail(pieces, stored, once);
  bool isStaged = buffers.contains(op);
  for (auto [piece, values] : llvm::zip_equal(pieces, stored))
    block::StoreOp::create(e, values, piece.address, piece.stride, piece.count, piece.vector,
                           piece.whole, once && piece.vector, isStaged);
  if (isStaged)
    stageOut(op, once);
}

} // namespace kernelfuse::schedule
