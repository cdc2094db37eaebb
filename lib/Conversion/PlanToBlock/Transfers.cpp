// Moves one thread's elements between its registers and the views.

#include "Transfers.h"

#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Emit/Words.h"
#include "kernelfuse/Layout/SharedLayout.h"
#include "kernelfuse/Target/ParameterLayout.h"

using namespace mlir;

namespace kernelfuse::schedule {

Values toWords(Emitter &e, ValueRange elements) {
  return packWords(e, llvm::map_to_vector(elements, [&](Value element) -> Value {
                     return element.getType().isInteger(1) ? e(element).toWidth(8) : element;
                   }));
}

Values fromWords(Emitter &e, ValueRange words, Type type, size_t count) {
  bool isCondition = type.isInteger(1);
  Values elements =
      unpackWords(e, words, SmallVector<Type>(count, isCondition ? e.getI8Type() : type));
  for (Value &element : elements)
    element = isCondition ? !e(element).equals(0) : element;
  return elements;
}

Transfers::Transfers(Cursor &cursor) : cursor(cursor), e(cursor.e), tile(cursor.tile) {
  if (tile.staged)
    createStagingBuffers();
  for (plan::LoadOp load : cursor.fused.getOps<plan::LoadOp>())
    if (tile.turns() && plan::getView(load)->hasMode(plan::AccessMode::Transposed))
      buffers[load] = createBuffer(warpLanes * getTurnedPitch(getByteSize(load.getType())));
  if (tile.getLines() == 1 && llvm::any_of(cursor.fused.getOps<plan::ScatterOp>(),
                                           std::mem_fn(&plan::ScatterOp::getAppends)))
    appendBuffer = createBuffer(getBufferBytes(appendedBytes));
}

Transfers::Pieces Transfers::getPieces(Operation *access, bool perLine, int chunk, Int shift) {
  if (buffers.contains(access))
    return getStagedPieces(access, shift);
  plan::View view = *plan::getView(access);
  return cut(view, cursor.getPieces(view, perLine, chunk, shift));
}

Values Transfers::loadPiece(plan::LoadOp op, const Piece &piece, size_t size, bool once,
                            bool again) {
  bool isStaged = buffers.contains(op);
  auto load =
      block::LoadOp::create(e, SmallVector<Type>(size, op.getType()), piece.address, piece.stride,
                            piece.count, piece.from.value_or(Int()), piece.vector, piece.whole,
                            !op.getAliased() && !isStaged, once && piece.vector, isStaged, again);
  return load.getValues();
}

void Transfers::storePiece(plan::StoreOp op, const Piece &piece, ValueRange values, bool once) {
  block::StoreOp::create(e, values, piece.address, piece.stride, piece.count,
                         piece.from.value_or(Int()), piece.vector, piece.whole,
                         once && piece.vector, buffers.contains(op));
}

SmallVector<Values, 1> Transfers::load(plan::LoadOp op, bool perLine, bool once, Int shift) {
  if (tile.turns() && buffers.contains(op))
    return {loadTurned(op)};
  int chunk = cursor.getChunk(*plan::getView(op));
  bool again = !shift.getConstant();
  Pieces pieces = getPieces(op, perLine, chunk, shift);
  auto loadOne = [&](const Piece &piece) {
    return loadPiece(op, piece, piece.broadcast ? chunk : piece.elements.size(), once, again);
  };
  SmallVector<Values> loaded = hasTail(pieces, *plan::getView(op))
                                   ? loadWithTail(op, pieces, once, again)
                                   : llvm::map_to_vector(pieces, loadOne);
  SmallVector<Values, 1> components(chunk, Values(perLine ? tile.columns : tile.getElements()));
  for (auto [piece, values] : llvm::zip_equal(pieces, loaded))
    for (auto [i, number] : llvm::enumerate(piece.elements))
      if (number != Piece::unused)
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
  if (hasTail(pieces, *plan::getView(op)))
    return storeWithTail(op, pieces, stored, once);
  for (auto [piece, values] : llvm::zip_equal(pieces, stored))
    storePiece(op, piece, values, once);
  if (buffers.contains(op))
    stageOut(op, once);
}

} // namespace kernelfuse::schedule
