// What a kernel for the CPU and the device that runs it agree on.
#pragma once

#include <cstdint>
#include <string>

namespace kernelfuse::cpu {

/// Each parameter takes the low bytes of its value. Scratch is aligned to a cache line.
using Entry = void(const int64_t *values, int64_t task, void *scratch);
/// Gives the bytes of scratch that each thread needs.
using ScratchQuery = int64_t();
inline std::string getScratchQueryName(const std::string &kernel) { return kernel + ".scratch"; }

/// Copies a matrix of elements, of which there may be none or fewer. Strides count elements.
using BlockCopy = void(void *to, int64_t toRow, int64_t toColumn, const void *from, int64_t fromRow,
                       int64_t fromColumn, int64_t rows, int64_t columns);
inline std::string getBlockCopyName(int64_t elementBytes) {
  return "kernelfuse_copy_block_" + std::to_string(elementBytes);
}

} // namespace kernelfuse::cpu
