// Copies matrices of any strides, and transposes by squares that fit the vector registers.

#include "BlockCopies.h"

#include "kernelfuse/Target/InstructionSet.h"

#include <array>
#include <cstring>
#include <utility>

namespace kernelfuse::cpu {
namespace {

template <typename T, int Side>
struct Square {
  using Row __attribute__((vector_size(sizeof(T) * Side))) = T;

  /// Each round zips the rows of the upper half with those of the lower.
  template <int... Lane>
  [[gnu::always_inline]] static void transpose(T *to, int64_t toRow, const T *from, int64_t fromRow,
                                               std::integer_sequence<int, Lane...>) {
    std::array<Row, Side> rows, zipped;
    (std::memcpy(&rows[Lane], from + Lane * fromRow, sizeof(Row)), ...);
#pragma GCC unroll 4
    for (int round = 1; round < Side; round *= 2, rows = zipped)
#pragma GCC unroll 8
      for (int i = 0; i < Side / 2; ++i) {
        Row upper = rows[i], lower = rows[i + Side / 2];
        zipped[2 * i] = __builtin_shufflevector(upper, lower, (Lane / 2 + Lane % 2 * Side)...);
        zipped[2 * i + 1] =
            __builtin_shufflevector(upper, lower, ((Side + Lane) / 2 + Lane % 2 * Side)...);
      }
    (std::memcpy(to + Lane * toRow, &rows[Lane], sizeof(Row)), ...);
  }
};

/// `from` has `rows` contiguous rows, which become the columns of `to`. Squares of half the side
/// take what these leave over.
template <typename T, int Side>
[[gnu::always_inline]] inline void transpose(T *to, int64_t toRow, const T *from, int64_t fromRow,
                                             int64_t rows, int64_t columns, int64_t doneRows,
                                             int64_t doneColumns) {
  int64_t wholeRows = rows / Side * Side, wholeColumns = columns / Side * Side;
  for (int64_t row = doneColumns < wholeColumns ? 0 : doneRows; row < wholeRows; row += Side)
    for (int64_t column = row < doneRows ? doneColumns : 0; column < wholeColumns; column += Side) {
      T *target = to + column * toRow + row;
      const T *source = from + row * fromRow + column;
      if constexpr (Side == 1)
        std::memcpy(target, source, sizeof(T));
      else
        Square<T, Side>::transpose(target, toRow, source, fromRow,
                                   std::make_integer_sequence<int, Side>());
    }
  if constexpr (Side > 1)
    if (wholeRows < rows || wholeColumns < columns)
      transpose<T, Side / 2>(to, toRow, from, fromRow, rows, columns, wholeRows, wholeColumns);
}

template <typename T, int VectorBytes>
[[gnu::always_inline]] inline void copy(void *target, int64_t toRow, int64_t toColumn,
                                        const void *source, int64_t fromRow, int64_t fromColumn,
                                        int64_t rows, int64_t columns) {
  if (rows <= 0 || columns <= 0)
    return;
  auto *to = static_cast<T *>(target);
  const auto *from = static_cast<const T *>(source);
  if (fromColumn != 1 && fromRow == 1) {
    std::swap(toRow, toColumn);
    std::swap(fromRow, fromColumn);
    std::swap(rows, columns);
  }
  constexpr int side = std::min<int>(VectorBytes / sizeof(T), 16);
  if (fromColumn == 1 && toColumn != 1 && toRow == 1)
    return transpose<T, side>(to, toColumn, from, fromRow, rows, columns, 0, 0);
  for (int64_t row = 0; row < rows; ++row, to += toRow, from += fromRow)
    if (fromColumn == 1 && toColumn == 1)
      std::memcpy(to, from, columns * sizeof(T));
    else
      for (int64_t column = 0; column < columns; ++column)
        std::memcpy(to + column * toColumn, from + column * fromColumn, sizeof(T));
}

template <typename T, typename... Operands>
[[gnu::target("avx512f,avx512bw,avx512vl"), clang::min_vector_width(512)]] void
copyWithAvx512(Operands... operands) {
  copy<T, 64>(operands...);
}

template <typename T, typename... Operands>
[[gnu::target("avx2")]] void copyWithAvx2(Operands... operands) {
  copy<T, 32>(operands...);
}

template <typename T>
BlockCopy *choose() {
  Result<const InstructionSet *> set = InstructionSet::findOnHost();
  int bytes = set.ok() ? (*set)->vectorBytes : 0;
  if (bytes == 64)
    return copyWithAvx512<T>;
  return bytes == 32 ? static_cast<BlockCopy *>(copyWithAvx2<T>) : copy<T, 16>;
}

} // namespace

BlockCopy *getBlockCopy(int64_t elementBytes) {
  return elementBytes == 1   ? choose<uint8_t>()
         : elementBytes == 2 ? choose<uint16_t>()
         : elementBytes == 4 ? choose<uint32_t>()
                             : choose<uint64_t>();
}

} // namespace kernelfuse::cpu
