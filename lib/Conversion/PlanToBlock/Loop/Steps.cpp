// The part of a loop that runs in order, in the threads that hold the states.

#include "Steps.h"

#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Target/ParameterLayout.h"

using namespace mlir;

namespace kernelfuse::schedule {

Steps::Steps(Site &site)
    : site(site), e(site.e), loop(site.loop), tile(site.tile), holders(site, tile.holders) {
  plan::Operations all(loop.stores);
  for (Operation &op : *loop.fused.getBody()) {
    auto total = dyn_cast<plan::TotalOp>(op);
    if (loop.inOrder.contains(&op))
      inOrder.push_back(&op);
    else if (total && loop.isDrained(total))
      drained.insert(total);
    else if (isa<plan::AdvanceOp>(op))
      all.push_back(&op);
  }
  Values nexts, starts;
  for (plan::CarryOp carry : loop.replayed) {
    nexts.push_back(loop.getNext(carry));
    starts.push_back(carry.getInit());
  }
  replayOps = loop.getInOrder(nexts);
  replayStarts = loop.getSlice(starts, [](Value) { return false; });
  llvm::append_range(all, llvm::concat<Operation *const>(inOrder, replayStarts, loop.keeps));
  llvm::append_range(all, drained);
  llvm::append_range(all, loop.accumulators);
  holders.prepare(all);
  if (!loop.replayed.empty())
    stash = tile.hasStashOnChip()
                ? e(block::BufferOp::create(e, tile.getStashBytes(), /*warps=*/0))
                : e(loop.fused.getState()) + site.block.toWidth(64) * tile.getStashBytes();
}

size_t Steps::countPoints(Value value) const {
  return tile.holders.countPoints(loop.getDims(value));
}

void Steps::setStates(Frame &frame, ArrayRef<plan::CarryOp> carries, int step,
                      ValueRange &states) const {
  for (plan::CarryOp carry : carries)
    frame.set(carry, step, take(states, countPoints(carry)));
}

Values Steps::getFirstStates() {
  Values states;
  for (plan::CarryOp carry : loop.carries)
    states.append(holders.get(carry.getInit(), carry, 0));
  for (plan::TotalOp total : loop.accumulators)
    states.append(holders.getIdentities(total));
  return states;
}

Values Steps::getReplayedStates(Int start) {
  Frame frame = holders.atSteps(start, e.i32(0), 1);
  for (Operation *op : replayStarts)
    frame.run(op, 0);
  Values states;
  for (plan::CarryOp carry : loop.replayed)
    states.append(frame.get(carry.getInit(), carry, 0));
  return states;
}

/// If the loop enters an interval with these steps.
void Steps::keep(Int first, int steps, ValueRange states) {
  Int end = first + steps,
      enters = ((loop.isReverse() ? end : first) & (loop.interval - 1)).equals(0);
  if (loop.isReverse())
    enters = end.equals(e(loop.fused.getSizes().front())) | enters;
  e.ifThen(enters, [&] {
    Frame frame = holders.atSteps(first & -loop.interval, e.i32(0), 1);
    setStates(frame, loop.carries, 0, states);
    for (Operation *store : loop.keeps)
      frame.run(store, 0);
  });
}

void Steps::finish(ValueRange states) {
  for (plan::CarryOp carry : loop.carries) {
    ValueRange own = take(states, countPoints(carry));
    for (Operation *user : llvm::make_filter_range(carry->getUsers(), llvm::IsaPred<plan::LastOp>))
      holders.set(user->getResult(0), 0, own);
  }
  for (plan::TotalOp total : loop.accumulators)
    holders.finish(total, take(states, countPoints(total.getResult(0)) * total.getNumResults()));
  holders.prepare(loop.finishes);
  for (Operation *store : loop.finishes)
    holders.run(store, allSteps);
}

/// Groups of `most` steps, and at the tile's end the unrolled and then the single steps that are
/// left over.
Values Steps::inGroups(Int start, Int count, int most, bool reverse, ValueRange first, Body body) {
  SmallVector<std::tuple<Int, Int, int>> parts{{e.i32(0), count & -most, most}};
  for (int steps : {tile.layout.unroll, 1})
    if (auto [from, to, longer] = parts.back();
        steps < longer && loop.getSize(0).value_or(1) % longer != 0)
      parts.emplace_back(to, count & -steps, steps);
  if (reverse)
    std::ranges::reverse(parts);
  auto runAll = [&] {
    Values states = first;
    for (auto [from, to, steps] : parts)
      states = e.loop(from, to, steps, states, [&](Int i, ValueRange carried) {
        Int local = reverse ? to - steps - (i - from) : i;
        Frame frame = holders.atSteps(start, local, steps);
        return body(frame, local, carried);
      });
    return states;
  };
  if (tile.countWorkers() == tile.layout.threads)
    return runAll();
  return e.ifElse(site.thread < tile.countWorkers(), runAll, [&] { return Values(first); });
}

void Steps::feed(Frame &frame, ValueRange values, int step) const {
  for (Value value : values)
    if (loop.fed.contains(value))
      frame.read(value, step);
}

static auto listSteps(const Frame &frame, bool reverse) {
  auto steps = llvm::to_vector(llvm::seq(frame.countSteps()));
  if (reverse)
    std::ranges::reverse(steps);
  return steps;
}

Values Steps::runStep(Frame &frame, ArrayRef<plan::CarryOp> carries, ArrayRef<Operation *> ops,
                      int step, ValueRange &states) {
  setStates(frame, carries, step, states);
  // Those of a loop that is not staged are in flight together.
  for (Operation *op : llvm::make_filter_range(ops, llvm::IsaPred<plan::LoadOp>))
    frame.run(op, allSteps);
  for (Operation *op : ops) {
    feed(frame, getUsedValues(op).getArrayRef(), step);
    frame.run(op, step);
  }
  Values next;
  for (plan::CarryOp carry : carries) {
    feed(frame, loop.getNext(carry), step);
    next.append(frame.get(loop.getNext(carry), carry, step));
  }
  return next;
}

Values Steps::replayGroup(Frame &frame, Values states) {
  for (int step : listSteps(frame, !loop.isReverse())) {
    ValueRange rest = states;
    states = runStep(frame, loop.replayed, replayOps, step, rest);
  }
  return states;
}

Values Steps::runGroup(Frame &frame, Values states) {
  // With few points, the shuffles of all steps are shared.
  auto waits = [&](plan::TotalOp total) {
    int lanes = tile.holders.getBits(plan::toDims(total.getDimensions())) % warpLanes;
    return lanes == 0 || std::cmp_less(countPoints(total.getResult(0)),
                                       1 << llvm::popcount(static_cast<unsigned>(lanes)));
  };
  Writes writes;
  for (int step : listSteps(frame, loop.isReverse())) {
    ValueRange rest = states;
    Values next = runStep(frame, loop.carries, inOrder, step, rest);
    for (plan::TotalOp total : loop.accumulators) {
      feed(frame, total.getInputs(), step);
      next.append(frame.accumulate(
          total, step, take(rest, countPoints(total.getResult(0)) * total.getNumResults())));
    }
    states = next;
    for (plan::TotalOp total : drained) {
      feed(frame, total.getInputs(), step);
      if (!waits(total))
        frame.writeParts(total, step, writes);
    }
  }
  for (plan::TotalOp total : llvm::make_filter_range(drained, waits))
    frame.writeParts(total, allSteps, writes);
  for (Value value : loop.handed)
    if (loop.inOrder.contains(value.getDefiningOp()))
      frame.write(value, writes);
  flush(e, writes);
  for (Operation *store : loop.stores)
    frame.run(store, allSteps);
  return states;
}

void Steps::inSlot(Int step, function_ref<void(Int, Type, size_t)> move) {
  // Single steps come after the last group.
  Int place = step & (tile.getStretch() - 1),
      slot = place / tile.layout.unroll + place % tile.layout.unroll;
  int64_t offset = 0;
  Int base = stash + slot.toWidth(64) * (tile.getStashBytes() / tile.countSlots());
  for (plan::CarryOp carry : loop.replayed) {
    int64_t bytes = getByteSize(carry.getType());
    auto points = static_cast<int64_t>(countPoints(carry));
    int64_t width = std::min(points, vectorBytes / bytes);
    Int own = base + (site.thread * (width * bytes)).toWidth(64);
    for (int64_t first = 0; first < points;
         first += width, offset += width * bytes * tile.countWorkers())
      move(own + offset, carry.getType(), width);
  }
}

/// It stashes several groups at once, as no load from shared memory can pass a store to it.
Values Steps::replay(Int start, Int count, ValueRange first) {
  int unroll = tile.layout.unroll;
  bool reverse = !loop.isReverse();
  return inGroups(
      start, count, tile.countReplayedAtOnce(), reverse, first,
      [&](Frame &frame, Int local, ValueRange states) {
        SmallVector<std::pair<int, Values>> stashed;
        Values next = states;
        for (auto [number, step] : llvm::enumerate(listSteps(frame, reverse))) {
          if (number % unroll == 0)
            stashed.emplace_back(step & -unroll, next);
          ValueRange rest = next;
          next = runStep(frame, loop.replayed, replayOps, step, rest);
        }
        for (const auto &[step, own] : stashed) {
          ValueRange rest = own;
          inSlot(start.toWidth(32) + local + step, [&](Int address, Type, size_t width) {
            createStore(e, take(rest, width), address, e.boolean(true), tile.hasStashOnChip());
          });
        }
        return next;
      });
}

Values Steps::run(Int start, Int count, ValueRange first) {
  return inGroups(start, count, tile.layout.unroll, loop.isReverse(), first,
                  [&](Frame &frame, Int local, ValueRange states) {
                    if (!loop.keeps.empty())
                      keep(start + local.toWidth(64), frame.countSteps(), states);
                    if (!loop.replayed.empty()) {
                      Values stashed;
                      inSlot(start.toWidth(32) + local, [&](Int address, Type type, size_t width) {
                        stashed.append(createLoad(e, type, width, address, e.boolean(true),
                                                  /*constant=*/false, tile.hasStashOnChip()));
                      });
                      replayGroup(frame, stashed);
                    }
                    return runGroup(frame, states);
                  });
}

} // namespace kernelfuse::schedule
