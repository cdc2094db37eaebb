// The ragged end of a line. The cursor says which elements are there, and each access may test
// that. Here are the ways to spare those tests: code of their own for whole tiles, and one place
// for the one vector of a thread that the end cuts short.

#include "Schedules.h"
#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Target/ParameterLayout.h"

using namespace mlir;

namespace kernelfuse::schedule {

/// The last tile as a plain loop, which is far less code than a test for each access.
static void loopOverElements(Kernel &kernel, Int chain, Int first, Int count, Int thread,
                             function_ref<void(Cursor &)> emit) {
  plan::Tile tile = kernel.schedule.getTile();
  Cursor single(kernel.e, kernel.fused, kernel.phases, tile.withSingleElements());
  single.moveToChain(chain);
  kernel.e.loop(thread, count.min(tile.getLength()).toWidth(32), tile.threads, {},
                [&](Int i, ValueRange) {
                  single.moveToElement(first + i.toWidth(64));
                  emit(single);
                  return Values();
                });
}

void inTile(Kernel &kernel, Cursor &cursor, Int chain, Int number,
            function_ref<void(Cursor &)> emit) {
  Emitter &e = kernel.e;
  plan::Tile tile = cursor.tile;
  auto run = [&](bool whole) { return cursor.moveToTile(number, whole), emit(cursor), Values(); };
  bool loops = kernel.schedule.getKind() == plan::ScheduleKind::Pointwise && tile.getLines() == 1 &&
               !tile.across && !tile.peeled && !tile.staged && kernel.fused.getSerial().empty() &&
               !kernel.phases.storesPerLine();
  // Single elements would each be tested, and so would those of a count.
  bool testsEach = kernel.fused.hasCounts() ||
                   (kernel.schedule.getKind() == plan::ScheduleKind::Pointwise && !tile.vector &&
                    !tile.staged && kernel.fused.getSerial().empty());
  if (!loops && (!testsEach || cursor.getRows() == 1)) {
    run(/*whole=*/false);
    return;
  }
  Int first = number.toWidth(64) * tile.getLength(), left = cursor.length - first;
  Int isWhole = left >= tile.getLength();
  if (std::optional<int64_t> length = cursor.length.getConstant())
    if (*length % tile.getLength() == 0 || *length < tile.getLength())
      isWhole = e.boolean(*length >= tile.getLength());
  // With one element for each thread, the loop is all that a whole tile needs too.
  e.ifElse(
      tile.getElements() > 1 ? isWhole : e.boolean(false), [&] { return run(/*whole=*/true); },
      [&] {
        if (!loops)
          return run(/*whole=*/false);
        loopOverElements(kernel, chain, first, left, cursor.thread, emit);
        return Values();
      });
}

/// Whether the view goes on for a run past both ends of the line, so that the vectors there can be
/// loaded whole.
static Int isAmidView(Cursor &cursor, const plan::View &view) {
  Emitter &e = cursor.e;
  int64_t size = getByteSize(view.element);
  Int first = e(view.address->get()), last = first, start = cursor.getLineStart(view);
  for (auto [count, stride] :
       llvm::zip_equal(cursor.fused.getSizes(), view.strides.getAsOperandRange()))
    last = last + e(stride) * ((e(count) - 1) * size);
  return (start - cursor.tile.run * size >= first) &
         (start + (cursor.length + cursor.tile.run) * size <= last);
}

bool Transfers::hasTail(const Pieces &pieces, const plan::View &view) const {
  const Piece &first = pieces.front();
  return first.vector && !first.whole && tile.stripes > 1 && std::ssize(pieces) == tile.stripes &&
         view.bounds.empty() && getByteSize(view.element) * first.elements.size() % 4 == 0;
}

Cursor::Piece Transfers::findTail(const Pieces &pieces, Type type) {
  Piece tail = pieces.front();
  int64_t size = std::ssize(tail.elements), span = size * tile.lanes;
  Int distance = tail.count & -span, count = tail.count & (span - 1);
  tail.count = e.select(distance.isBelow(span * tile.stripes) & (count < size), count, e.i32(0));
  tail.address = tail.address + distance.toWidth(64) * getByteSize(type);
  return tail;
}

SmallVector<Values> Transfers::loadWithTail(plan::LoadOp op, const Pieces &pieces, bool once,
                                            bool again) {
  Piece tail = findTail(pieces, op.getType());
  size_t size = tail.elements.size();
  Int isRagged =
      tile.peeled && !op.getAliased() ? !isAmidView(cursor, *plan::getView(op)) : e.boolean(true);
  tail.count = e.select(isRagged, tail.count, e.i32(0));
  auto load = [&](const Piece &piece, TypeRange types, bool whole) -> Values {
    return block::LoadOp::create(e, types, piece.address, piece.stride,
                                 whole ? e.i32(1) : piece.count.min(std::ssize(types) - 1),
                                 /*from=*/Value(),
                                 /*vector=*/true, whole, !op.getAliased(), once && whole,
                                 /*shared=*/false, again)
        .getValues();
  };
  Values last = toWords(e, load(tail, SmallVector<Type>(size, op.getType()), /*whole=*/false));
  return llvm::map_to_vector(pieces, [&](const Piece &piece) {
    auto loadWhole = [&] {
      return e.ifElse(
          piece.count >= e.select(isRagged, e.i32(std::ssize(piece.elements)), e.i32(1)),
          [&] { return load(piece, ValueRange(last).getTypes(), /*whole=*/true); },
          [&] { return last; });
    };
    Values words = e.ifElse(
        piece.from ? (*piece.from > 0) & isRagged : e.boolean(false),
        [&] { return toWords(e, loadPiece(op, piece, size, /*once=*/false, again)); }, loadWhole);
    return fromWords(e, words, op.getType(), size);
  });
}

void Transfers::storeWithTail(plan::StoreOp op, const Pieces &pieces, ArrayRef<Values> values,
                              bool once) {
  Type type = values.front().front().getType();
  Values last;
  for (auto [piece, elements] : llvm::zip_equal(pieces, values)) {
    Values words = toWords(e, elements);
    Int hasHead = piece.from ? *piece.from > 0 : e.boolean(false);
    e.ifThen(hasHead, [&] { storePiece(op, piece, elements, /*once=*/false); });
    block::StoreOp::create(e, words, piece.address, piece.stride,
                           e.select(hasHead, e.i32(0), piece.count - (std::ssize(elements) - 1)),
                           /*from=*/Value(), /*vector=*/true, /*whole=*/true, once);
    last = last.empty() ? words : e.selectEach(piece.count > 0, words, last);
    // Or LLVM would keep every vector until the end.
    block::SettleOp::create(e, last);
  }
  Piece tail = findTail(pieces, type);
  size_t size = tail.elements.size();
  e.ifThen(tail.count > 0, [&] {
    block::StoreOp::create(e, fromWords(e, last, type, size), tail.address, tail.stride,
                           tail.count.min(static_cast<int64_t>(size) - 1), /*from=*/Value(),
                           /*vector=*/false,
                           /*whole=*/false, /*once=*/false);
  });
}

} // namespace kernelfuse::schedule
