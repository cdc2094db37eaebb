// Lowers `block.buffer` and `block.copy`. A copy touches no byte outside its range.

#include "Lowerings.h"

using namespace mlir;

namespace kernelfuse::nvvm {

Int lowerBuffer(Machine &machine, block::BufferOp buffer) {
  Emitter &e = machine.e;
  int64_t bytes = buffer.getBytes();
  Value array = machine.allocateShared(bytes * std::max(buffer.getWarps(), 1U) / 4);
  return e(LLVM::PtrToIntOp::create(e, e.getI64Type(), array)) +
         (machine.getThread() / warpLanes * (buffer.getWarps() > 0 ? bytes : 0)).toWidth(64);
}

void lowerCopy(Machine &machine, block::CopyOp copy) {
  Emitter &e = machine.e;
  Int from = e(copy.getFrom()), to = e(copy.getTo()), lane = machine.getLane();
  struct Move {
    Int offset;
    int64_t further;
    Int wanted;
    Type type;
    unsigned bytes;
  };
  SmallVector<Move> moves;
  auto isWhole = [&](Int offset) { return (offset >= from) & (offset + vectorBytes <= to); };
  for (int64_t first = 0; first < copy.getCapacity(); first += int64_t{warpLanes} * vectorBytes)
    moves.push_back({lane * vectorBytes, first, isWhole(lane * vectorBytes + first),
                     VectorType::get(vectorBytes / 4, e.getI32Type()), vectorBytes});
  // Half of the lanes take the vector that holds each end, unless it is whole.
  Int isTail = lane >= vectorBytes, inVector = lane % vectorBytes * copy.getElement();
  Int head = from & -vectorBytes, vector = e.select(isTail, to & -vectorBytes, head);
  Int offset = vector + inVector;
  moves.push_back({offset, 0,
                   (inVector < vectorBytes) & (offset >= from) & (offset < to) & !isWhole(vector) &
                       !(isTail & vector.equals(head)),
                   e.getIntegerType(8 * copy.getElement()), copy.getElement()});

  auto locate = [&](const Move &move, bool inBuffer) {
    Int base = e(inBuffer ? copy.getBuffer() : copy.getAddress());
    return machine.toPointer(base + move.offset.toWidth(64) + move.further, inBuffer);
  };
  bool out = copy.getOut();
  auto load = [&](const Move &move) -> Value {
    return LLVM::LoadOp::create(e, move.type, locate(move, out), move.bytes, /*isVolatile=*/false,
                                !out && copy.getOnce(), !out && copy.getConstant());
  };
  // All loads from global memory are in flight before the first is stored.
  Values loaded;
  for (const Move &move : out ? ArrayRef<Move>() : moves)
    loaded.append(e.ifElse(
        move.wanted, [&] { return Values{load(move)}; },
        [&] { return Values{LLVM::ZeroOp::create(e, move.type)}; }));
  for (size_t i = 0; i < moves.size(); ++i)
    e.ifThen(moves[i].wanted, [&] {
      LLVM::StoreOp::create(e, out ? load(moves[i]) : loaded[i], locate(moves[i], !out),
                            moves[i].bytes, /*isVolatile=*/false, out && copy.getOnce());
    });
}

} // namespace kernelfuse::nvvm
