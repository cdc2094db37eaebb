// The layout of an argument table, on which the runtime that fills it and the kernel must agree.
//
// First comes each member's first block, in 32 bits. The list has a power of two of entries, so
// that a search tests no bounds. Then comes a row for each member, with 64 bits for each value.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

namespace kernelfuse::table {

/// All that a kernel with a table needs of the parameter space: the table's address.
constexpr int64_t addressBytes = 8;
constexpr int64_t firstBlockBytes = 4, valueBytes = 8;
/// The first block of a member that is not there. No grid reaches it.
constexpr int32_t absent = std::numeric_limits<int32_t>::max();

constexpr int64_t getListLength(uint64_t members) {
  return static_cast<int64_t>(std::bit_ceil(members));
}
constexpr int64_t getRowsOffset(uint64_t members) {
  return std::max(getListLength(members) * firstBlockBytes, valueBytes);
}

} // namespace kernelfuse::table
