// The sizes of the buffers through which warps copy, on which the tile rules and the kernel must
// agree.
#pragma once

#include "kernelfuse/Support/Hardware.h"

namespace kernelfuse {

/// A stretch keeps its place within a sector, so its buffer has one to spare.
constexpr int64_t getBufferBytes(int64_t stretchBytes) {
  return (stretchBytes + int64_t{2} * sectorBytes - 1) / sectorBytes * sectorBytes;
}

/// What a warp gathers of a compaction before it copies that out.
constexpr int64_t appendedBytes = 2048;

} // namespace kernelfuse
