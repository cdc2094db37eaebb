// Lowers `block.claim`, and the look-back of `block.scan`.
//
// Tiles form groups, which may form groups in turn, and a line has a lane for each member of a
// group. A member's prefix is its group's prefix, combined with a warp scan of the totals before it
// in the group. At the top, a group's prefix is the left fold of the earlier groups' totals, which
// is the same whichever inclusive prefix the fold starts from. So timing decides how much is
// combined, but never in what order.

#include "Lowerings.h"
#include "kernelfuse/Emit/Combining.h"
#include "kernelfuse/Layout/LookBackState.h"
#include "kernelfuse/Layout/SharedLayout.h"

using namespace mlir;

namespace kernelfuse::nvvm {

/// Epochs run from 1 to this, so that a tag, 2 * epoch + 1 at most, is never 0 and fits 32 bits.
static constexpr int64_t lastEpoch = 0x7fffffff;

Values lowerClaim(Machine &machine, block::ClaimOp claim) {
  Emitter &e = machine.e;
  Int address = e(claim.getAddress());
  Value drawn = machine.allocateShared(claimWords);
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
        rank(machine.getLane() / stride), totalTag(e(scan.getEpoch()) * 2) {
    levels.push_back({e(scan.getSlots()) + line.toWidth(64) * taggedWordBytes, e(scan.getTile())});
    for (Int count = e(scan.getTiles()); levels.size() <= scan.getLevels();
         count = count.ceilDiv(lanes))
      levels.push_back(
          {levels.back().slots + count.toWidth(64) * slotBytes, levels.back().number / lanes});
    top = levels.pop_back_val();
  }

  Values run(ValueRange total) {
    if (lanes > 1)
      e.ifThen(rank.equals(0), [&] { post(levels.front(), totalTag, total); });
    // Started early, so that their latencies overlap the wait for the tiles.
    Int older = top.number - 1 - rank, isFirst = top.number.equals(0);
    Values ofGroups = peek(top.slots, older, older >= 0);
    SmallVector<Values> firstLooks =
        llvm::map_to_vector(levels, [&](const Level &level) { return peekAtEarlier(level); });

    Values scanned;
    Maybe before;
    // The last tile of a group posts the group's total, from the lane that has it.
    Int closes = rank.equals(lanes - 1);
    for (auto [level, firstLook] : llvm::zip_equal(levels, firstLooks)) {
      Values own = scanned.empty() ? Values(total) : fromRank(scanned, e.i32(lanes - 1));
      scanned = machine.scanLanes(combiner, awaitEarlier(level, firstLook, own), lanes, stride);
      Int inGroup = level.number % lanes;
      closes = inGroup.equals(lanes - 1) & closes;
      e.ifThen(closes, [&] {
        if (&level == &levels.back())
          post(top, totalTag + isFirst.toWidth(32), scanned);
        else
          post(*std::next(&level), totalTag, scanned);
      });
      Maybe inLevel{fromRank(scanned, inGroup - 1), inGroup > 0};
      before = before.state.empty() ? inLevel : combine(inLevel, before);
    }
    return e.ifElse(
        isFirst, [&] { return before.state; },
        [&] {
          Values prefix = foldGroups(ofGroups, older);
          e.ifThen(closes, [&] { post(top, totalTag + 1, e.combine(combiner, prefix, scanned)); });
          return combine({prefix, e.boolean(true)}, before).state;
        });
  }

private:
  /// The slots of the tiles, or of the groups of one size, and which of them this tile is in.
  struct Level {
    Int slots, number;
  };

  Maybe combine(const Maybe &earlier, const Maybe &later) {
    return combineMaybes(e, earlier, later, [&](ValueRange one, ValueRange other) {
      return e.combine(combiner, one, other);
    });
  }

  Int getAddress(Int slots, Int slot, size_t word) {
    return slots + slot.toWidth(64) * slotBytes +
           static_cast<int64_t>(word) * lines * taggedWordBytes;
  }

  void post(const Level &level, Int tag, ValueRange state) {
    for (auto [i, word] : llvm::enumerate(packWords(e, state)))
      machine.storeRelaxed(getAddress(level.slots, level.number, i),
                           tagWord(e, tag.toWidth(64), word));
  }

  /// A slot's tagged words where it is `wanted`, and elsewhere those `seen` before, or zeros. Many
  /// blocks poll the same slots and so slow each other, which is why none is read without need.
  Values peek(Int slots, Int slot, Int wanted, ValueRange seen = {}) {
    size_t words = countWords(types);
    auto load = [&] {
      Values tagged;
      for (size_t i = 0; i < words; ++i)
        tagged.push_back(machine.loadRelaxed(getAddress(slots, slot, i)));
      return tagged;
    };
    return e.ifElse(wanted, load,
                    [&] { return seen.empty() ? Values(words, e.i64(0)) : Values(seen); });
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

  /// Each lane reads the total of that member of the group, if it is earlier and not yet `seen`.
  Values peekAtEarlier(const Level &level, ValueRange seen = {}) {
    return peek(level.slots, level.number - level.number % lanes + rank, isMissing(level, seen),
                seen);
  }

  Int isMissing(const Level &level, ValueRange seen) {
    Int isEarlier = rank < level.number % lanes;
    return seen.empty() ? isEarlier : isEarlier & !hasTag(seen, totalTag);
  }

  /// In each lane, the total of that member of the group, up to this tile's `own`.
  Values awaitEarlier(const Level &level, ValueRange firstLook, ValueRange own) {
    if (lanes == 1)
      return own;
    Values tagged = e.retry(
        firstLook, [&](ValueRange seen) { return machine.any(isMissing(level, seen)); },
        [&](ValueRange seen) { return peekAtEarlier(level, seen); });
    return e.selectEach(rank < level.number % lanes, unpackTagged(e, tagged, types), own);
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
    Values tagged = e.retry(firstLook, mustWait, [&](ValueRange seen) {
      // Any total may yet become a prefix. Once there is one, only the gaps after it matter.
      Int nearest = getNearest(seen), isGap = (rank * stride < nearest) & !hasTag(seen, totalTag);
      return peek(top.slots, older, (older >= 0) & (nearest.equals(warpLanes) | isGap), seen);
    });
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
  Int rank, totalTag;
  /// From the tiles up. Only the groups at the top have inclusive prefixes.
  SmallVector<Level> levels;
  Level top;
};
} // namespace

Values lookBack(Machine &machine, block::ScanOp scan, Int line, ValueRange total) {
  return LookBack(machine, scan, line, total.getTypes()).run(total);
}

} // namespace kernelfuse::nvvm
