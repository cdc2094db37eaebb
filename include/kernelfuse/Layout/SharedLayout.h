// The sizes of all that a kernel keeps in shared memory, for the tile rules and for the lowering.
#pragma once

#include "kernelfuse/Support/Hardware.h"

#include <cstdint>

namespace kernelfuse {

/// A look-back's ticket and epoch.
constexpr int64_t claimWords = 2;

/// One state for each line. It is odd, so that lanes which read different slots use different
/// banks.
constexpr int64_t getSlotWords(int64_t words, int64_t lines) { return words * lines | 1; }
/// The total of each block of a cluster, with a tag beside each word.
constexpr int64_t getClusterWords(int64_t blocks, int64_t words) { return 2 * words * blocks; }
/// A slot for each warp's total, one for what comes before each warp, and one for the block's
/// total.
constexpr int64_t getBlockScanWords(int64_t warps, int64_t blocks, int64_t words, int64_t lines) {
  return (2 * warps + 1) * getSlotWords(words, lines) +
         (blocks > 1 ? getClusterWords(blocks, words) : 0);
}

/// A stretch keeps its place within a sector, so its buffer has one to spare.
constexpr int64_t getBufferBytes(int64_t stretchBytes) {
  return (stretchBytes + int64_t{2} * sectorBytes - 1) / sectorBytes * sectorBytes;
}

/// The columns of a warp's square are a vector longer than they need be, and so start in different
/// banks.
constexpr int64_t getTurnedPitch(int64_t elementBytes) {
  return warpLanes * elementBytes + vectorBytes;
}

/// In a walk, a warp's carries for every turn of a serial loop.
constexpr int64_t getCarryBytes(int64_t turns, int64_t words, int64_t lines) {
  return getBufferBytes(turns * words * lines * 4);
}

/// What a warp gathers of a compaction before it copies that out.
constexpr int64_t appendedBytes = 2048;

} // namespace kernelfuse
