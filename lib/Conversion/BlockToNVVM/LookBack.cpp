// Lowers `block.claim`, and the look-back of `block.scan`.
//
// Tiles form groups, and a line has a lane for each tile of a group. A tile's prefix is its group's
// prefix, combined with a warp scan of the totals before it in the group. A group's prefix is the
// left fold of the earlier groups' totals, which is the same whichever inclusive prefix the fold
// starts from. So timing decides how much is combined, but never in what order.

#include "Lowerings.h"
#include "kernelfuse/Layout/LookBackState.h"

using namespace mlir;

namespace kernelfuse::nvvm {

/// Epochs run from 1 to this, so that a tag, 2 * epoch + 1 at most, is never 0 and fits 32 bits.
static constexpr int64_t lastEpoch = 0x7fffffff;

Values lowerClaim(Machine &machine, block::ClaimOp claim) {
  Emitter &e = machine.e;
  Int address = e(claim.getAddress());
  Value drawn = machine.allocateShared(2);
  e.ifThen(machine.getThread().equals(0), [&] {
    // The low half counts tickets, and the high half is the epoch of the last run.
    Int word = machine.fetchAndCombine(LLVM::AtomicBinOp::add, address, e.i64(1));
    Int ticket = word.toWidth(32), last = (word >> 32).toWidth(32);
    Int epoch = e.select(last.isBelow(lastEpoch), last + 1, e.i32(1));
    machine.storeShared(drawn, e.i32(0), ticket);
    machine.storeShared(drawn, e.i32(1), epoch);
    e.ifThen(ticket.equals(e(claim.getBlocks()) - 1),
             [&] { machine.storeRelaxed(address, epoch.toWidth(64) << 32); });
  });
  machine.barrier();
  return {machine.loadShared(drawn, e.i32(0)), machine.loadShared(drawn, e.i32(1))};
}

namespace {
class LookBack {
public:
  LookBack(Machine &machine, block::ScanOp scan, Int line, TypeRange types)
      : machine(machine), e(machine.e), combiner(scan.getCombinerAttr()), types(types),
        lanes(static_cast<int>(scan.getGroup())), stride(warpLanes / lanes),
        lines(int64_t{scan.getStride()} * scan.getColumns()), slotBytes(getSlotBytes(types, lines)),
        tile(e(scan.getTile())), rank(machine.getLane() / stride),
        totalTag(e(scan.getEpoch()) * 2) {
    tileSlots = e(scan.getSlots()) + line.toWidth(64) * taggedWordBytes;
    groupSlots = tileSlots + e(scan.getTiles()).toWidth(64) * slotBytes;
  }

  Values run(ValueRange total) {
    Int group = tile / lanes, inGroup = tile % lanes, older = group - 1 - rank;
    if (lanes > 1)
      e.ifThen(rank.equals(0), [&] { post(tileSlots, tile, totalTag, total); });
    // Started early, so that its latency overlaps the wait for the tiles.
    Values ofGroups = peek(groupSlots, older, older >= 0);
    Values scanned = machine.scanLanes(combiner, awaitTiles(inGroup, total), lanes, stride);

    Int closesGroup = inGroup.equals(lanes - 1) & rank.equals(lanes - 1), isFirst = group.equals(0);
    e.ifThen(closesGroup,
             [&] { post(groupSlots, group, totalTag + isFirst.toWidth(32), scanned); });
    Values beforeInGroup = fromRank(scanned, inGroup - 1);
    return e.ifElse(
        isFirst, [&] { return beforeInGroup; },
        [&] {
          Values prefix = foldGroups(ofGroups, older);
          e.ifThen(closesGroup, [&] {
            post(groupSlots, group, totalTag + 1, e.combine(combiner, prefix, scanned));
          });
          return e.selectEach(inGroup > 0, e.combine(combiner, prefix, beforeInGroup), prefix);
        });
  }

private:
  Int getAddress(Int slots, Int slot, size_t word) {
    return slots + slot.toWidth(64) * slotBytes +
           static_cast<int64_t>(word) * lines * taggedWordBytes;
  }

  void post(Int slots, Int slot, Int tag, ValueRange state) {
    for (auto [i, word] : llvm::enumerate(packWords(e, state)))
      machine.storeRelaxed(getAddress(slots, slot, i), tagWord(e, tag.toWidth(64), word));
  }

  /// A slot's tagged words, or zeros where it is not `wanted`.
  Values peek(Int slots, Int slot, Int wanted) {
    size_t words = countWords(types);
    auto load = [&] {
      Values tagged;
      for (size_t i = 0; i < words; ++i)
        tagged.push_back(machine.loadRelaxed(getAddress(slots, slot, i)));
      return tagged;
    };
    return e.ifElse(wanted, load, [&] { return Values(words, e.i64(0)); });
  }

  /// Whether all the words have the tag. They disagree while a slot is being written.
  Int hasTag(ValueRange tagged, Int tag) {
    Int all = e.boolean(true);
    for (Value word : tagged)
      all = (e(word) >> 32).toWidth(32).equals(tag) & all;
    return all;
  }

  Values fromRank(ValueRange state, Int other) {
    return machine.shuffle(state, other * stride + machine.getLane() % stride);
  }

  /// In each lane, the total of that tile of the group, up to this tile's own.
  Values awaitTiles(Int inGroup, ValueRange total) {
    if (lanes == 1)
      return total;
    Int wanted = rank < inGroup;
    auto look = [&] { return peek(tileSlots, tile - inGroup + rank, wanted); };
    Values tagged = e.retry(
        look(), [&](ValueRange seen) { return machine.any(wanted & !hasTag(seen, totalTag)); },
        [&](ValueRange) { return look(); });
    return e.selectEach(wanted, unpackTagged(e, tagged, types), total);
  }

  /// One bit for each lane of this line, in which the condition holds.
  Int ballotInLine(Int condition) {
    uint32_t everyStride = 0;
    for (int lane = 0; lane < warpLanes; lane += stride)
      everyStride |= 1U << lane;
    return machine.ballot(condition) >> (machine.getLane() % stride) & everyStride;
  }

  /// Waits for an inclusive prefix with only totals after it, and folds them onto it.
  Values foldGroups(ValueRange firstLook, Int older) {
    auto getNearest = [&](ValueRange seen) {
      return machine.countTrailingZeros(ballotInLine(hasTag(seen, totalTag + 1)));
    };
    auto mustWait = [&](ValueRange seen) {
      Int nearest = getNearest(seen),
          gap = machine.countTrailingZeros(ballotInLine(!hasTag(seen, totalTag)));
      Int waits = nearest.equals(warpLanes) | (gap < nearest);
      return stride == 1 ? waits : machine.any(waits);
    };
    Values tagged = e.retry(firstLook, mustWait,
                            [&](ValueRange) { return peek(groupSlots, older, older >= 0); });
    Values states = unpackTagged(e, tagged, types);
    Int nearest = getNearest(tagged) / stride;
    // Every lane must take part in each shuffle, so with several lines all take the longest loop.
    Int steps = nearest;
    for (int distance = 1; distance < stride; distance *= 2)
      steps = steps.max(e(machine.shuffle(Value(steps), machine.getLane() ^ distance)[0]));
    return e.loop(e.i32(0), steps, 1, fromRank(states, nearest), [&](Int step, ValueRange prefix) {
      Values folded = e.combine(combiner, prefix, fromRank(states, nearest - 1 - step));
      return stride == 1 ? folded : e.selectEach(step < nearest, folded, prefix);
    });
  }

  Machine &machine;
  Emitter &e;
  FlatSymbolRefAttr combiner;
  TypeRange types;
  int lanes, stride;
  int64_t lines, slotBytes;
  /// A total has `totalTag`, and an inclusive prefix one more.
  Int tile, rank, totalTag, tileSlots, groupSlots;
};
} // namespace

Values lookBack(Machine &machine, block::ScanOp scan, Int line, ValueRange total) {
  return LookBack(machine, scan, line, total.getTypes()).run(total);
}

} // namespace kernelfuse::nvvm
