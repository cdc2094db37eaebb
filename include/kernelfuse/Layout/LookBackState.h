// The layout of look-back state, on which the host that sizes it and the kernel must agree.
//
// The ticket comes first. Then each collective has, for each chain of tiles along the axis, a slot
// per tile, and then level by level a slot per group. A slot holds one state per line of the tile,
// word by word, so that lanes poll neighbours. Each 32-bit word is stored with a tag in 8 bytes, so
// that relaxed accesses need no fence.
#pragma once

#include "kernelfuse/Emit/Words.h"
#include "kernelfuse/Support/Hardware.h"

#include <numeric>

namespace kernelfuse {

/// Slots start on sectors of their own, so that polling one does not disturb the next.
constexpr int64_t ticketBytes = sectorBytes, taggedWordBytes = 8;

/// `tag` has 64 bits. The blocks of a cluster post their totals in the same way.
inline Int tagWord(Emitter &e, Int tag, mlir::Value word) {
  return tag << 32 | e(word).toWidth(64);
}

inline Values unpackTagged(Emitter &e, mlir::ValueRange tagged, mlir::TypeRange state) {
  auto untag = [&](mlir::Value word) -> mlir::Value { return e(word).toWidth(32); };
  return unpackWords(e, llvm::map_to_vector(tagged, untag), state);
}

/// A warp looks back for several lines at once, and there must be no line left over.
constexpr int getLeastGroup(int lines) { return warpLanes / std::gcd(lines, warpLanes); }
constexpr int maxLevels = 4;

inline int64_t getSlotBytes(mlir::TypeRange state, int64_t lines) {
  return static_cast<int64_t>(
      llvm::alignTo(lines * countWords(state) * taggedWordBytes, sectorBytes));
}

inline Int getChainBytes(mlir::TypeRange state, int64_t lines, int64_t group, int levels,
                         Int tiles) {
  Int slots = tiles, inLevel = tiles;
  for (int level = 0; level < levels; ++level) {
    inLevel = inLevel.ceilDiv(group);
    slots = slots + inLevel;
  }
  return slots * getSlotBytes(state, lines);
}

} // namespace kernelfuse
