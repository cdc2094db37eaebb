// The sizes of the buffers through which warps copy, on which the tile rules and the kernel must
// agree.
#pragma once

#include "kernelfuse/Support/Hardware.h"

namespace kernelfuse {

/// A stretch keeps its place within a sector, so its buffer has one to spare.
constexpr int64_t getBufferBytes(int64_t stretchBytes) {
  return (stretchBytes + int64_t{2} * sectorBytes - 1) / sectorBytes * sectorBytes;
}

/// In a walk, a warp's carries for every turn of a serial loop.
constexpr int64_t getCarryBytes(int64_t turns, int64_t words, int64_t lines) {
  return getBufferBytes(turns * words * lines * 4);
}

/// What a warp gathers of a compaction before it copies that out.
constexpr int64_t appendedBytes = 2048;

} // namespace kernelfuse
