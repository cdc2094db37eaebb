// Cuts a view's pieces to its bounds, and turns a shifted piece into two aligned ones.

#include "Transfers.h"
#include "kernelfuse/Target/ParameterLayout.h"

using namespace mlir;

namespace kernelfuse::schedule {

/// A piece that is no vector is tested element by element.
Transfers::Pieces Transfers::cutSingles(const plan::View &view, const Piece &piece) {
  Pieces singles;
  for (auto [number, element] : llvm::enumerate(piece.elements)) {
    auto distance = static_cast<int64_t>(number);
    Int wanted = piece.count > (piece.whole ? 0 : distance);
    if (piece.from)
      wanted = (*piece.from <= distance) & wanted;
    for (plan::WithinOp bound : view.bounds)
      wanted = cursor.isWithin(bound, element) & wanted;
    singles.push_back({{element},
                       wanted.toWidth(32),
                       /*vector=*/false,
                       /*whole=*/true,
                       piece.address + piece.stride * (distance * getByteSize(view.element)),
                       piece.stride});
  }
  return singles;
}

/// The `size` aligned elements that start `distance` elements on from the piece.
Cursor::Piece Transfers::cutVector(const plan::View &view, Piece piece, int64_t distance,
                                   int64_t size) {
  int64_t last = std::ssize(view.strides) - 1;
  Int wanted = piece.count > 0, from = e.i64(0), to = e(cursor.fused.getSizes().back());
  bool isRagged = distance != 0;
  for (plan::WithinOp bound : view.bounds) {
    if (bound.getDimension() != last || view.hasMode(plan::AccessMode::Transposed) ||
        (bound.getWhole() && distance == 0)) {
      wanted = cursor.isWithin(bound, piece.elements.front()) & wanted;
      continue;
    }
    from = from.max(e(bound.getFrom()));
    to = to.min(e(bound.getTo()));
    isRagged = true;
  }
  if (isRagged) {
    Int first = cursor.getIndex(last, piece.elements.front()) + distance;
    auto clamp = [&](Int index) { return (index - first).max(0).min(size).toWidth(32); };
    piece.address = piece.address + distance * getByteSize(view.element);
    piece.from = clamp(from);
    piece.count = clamp(to);
    piece.whole = false;
    wanted = (*piece.from < piece.count) & wanted;
  }
  piece.count = e.select(wanted, piece.count, e.i32(0));
  return piece;
}

/// The whole aligned vectors that hold the piece. Each is loaded if one of its elements is wanted.
Transfers::Pieces Transfers::cover(const plan::View &view, const Piece &piece) {
  int64_t last = std::ssize(view.strides) - 1, size = std::ssize(piece.elements),
          step = *e(view.strides[last].get()).getConstant();
  Int wanted = piece.count > 0, from = e.i64(0), to = e(cursor.fused.getSizes().back()),
      first = cursor.getIndex(last, piece.elements.front());
  for (plan::WithinOp bound : view.bounds) {
    if (bound.getDimension() != last) {
      wanted = cursor.isWithin(bound, piece.elements.front()) & wanted;
      continue;
    }
    from = from.max(e(bound.getFrom()));
    to = to.min(e(bound.getTo()));
  }
  Pieces vectors;
  for (int64_t distance = -view.access.getShift(); distance <= step * (size - 1);
       distance += size) {
    Piece &vector = vectors.emplace_back(piece);
    int64_t lowest = size, highest = 0;
    for (auto [i, element] : llvm::enumerate(vector.elements)) {
      int64_t place = static_cast<int64_t>(i) + distance, own = place / step;
      bool isUsed = place >= 0 && place % step == 0 && own < size;
      element = isUsed ? piece.elements[own] : Piece::unused;
      lowest = isUsed ? std::min(lowest, own) : lowest;
      highest = isUsed ? own : highest;
    }
    vector.address = piece.address + distance * getByteSize(view.element);
    vector.stride = e.i64(1);
    vector.count =
        ((first + lowest < to) & (first + highest >= from) & (from < to) & wanted).toWidth(32);
    vector.whole = true;
  }
  return vectors;
}

Transfers::Pieces Transfers::cut(const plan::View &view, const Pieces &pieces) {
  Pieces parts;
  for (const Piece &piece : pieces) {
    int64_t shift = piece.vector && view.access ? view.access.getShift() : 0,
            size = std::ssize(piece.elements);
    if (piece.vector && view.hasMode(plan::AccessMode::Covered)) {
      parts.append(cover(view, piece));
    } else if (shift == 0 && view.bounds.empty()) {
      parts.push_back(piece);
    } else if (!piece.vector) {
      parts.append(cutSingles(view, piece));
    } else if (shift == 0) {
      parts.push_back(cutVector(view, piece, 0, size));
    } else {
      for (auto [distance, count] :
           {std::pair(-shift, size), {size - shift, view.access.getWidth()}}) {
        Piece &part = parts.emplace_back(cutVector(view, piece, distance, count));
        part.elements.truncate(count);
        for (auto [i, element] : llvm::enumerate(part.elements)) {
          int64_t own = static_cast<int64_t>(i) + distance;
          element = own >= 0 && own < size ? piece.elements[own] : Piece::unused;
        }
      }
    }
  }
  return parts;
}

} // namespace kernelfuse::schedule
