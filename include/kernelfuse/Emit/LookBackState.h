// The layout of look-back state, on which the host that sizes it and the kernel must agree.
//
// The ticket comes first. Then each collective has a part for each chain of tiles along the axis,
// and for each set of that chain's lines that one warp looks back for. A part has a slot per tile
// and a slot per group of tiles. A slot holds a state for each of the lines, and each of its 32-bit
// words is stored with a tag in 8 bytes, so that relaxed accesses need no fence.
#pragma once

#include "kernelfuse/Emit/Words.h"
#include "kernelfuse/Support/Limits.h"

namespace kernelfuse {

constexpr int64_t ticketBytes = sectorBytes, taggedWordBytes = 8;

/// For a tile of `lines` lines, each of which has a lane for each tile of a `group`.
inline int64_t getSlotBytes(mlir::TypeRange state, int64_t lines, int64_t group) {
  int64_t bytes = warpLanes / group * countWords(state) * taggedWordBytes;
  // A slot with sectors of its own is not disturbed by the polling of the next. But where several
  // warps of each block poll, the number of their requests counts for more.
  return lines * group > warpLanes ? bytes : static_cast<int64_t>(llvm::alignTo(bytes, sectorBytes));
}

inline Int getPartBytes(mlir::TypeRange state, int64_t lines, int64_t group, Int tiles) {
  return (tiles.ceilDiv(group) * (group + 1) * getSlotBytes(state, lines, group))
             .ceilDiv(sectorBytes) * sectorBytes;
}

inline Int getChainBytes(mlir::TypeRange state, int64_t lines, int64_t group, Int tiles) {
  return getPartBytes(state, lines, group, tiles) * (lines * group / warpLanes);
}

} // namespace kernelfuse
