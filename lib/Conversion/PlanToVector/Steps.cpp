// The CPU's schedule for a loop: a tile runs the steps in order, with its states in buffers.

#include "Tile.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace kernelfuse::cpu {
namespace {

class Steps {
public:
  explicit Steps(Tile &tile) : tile(tile), e(tile.e), loop(*tile.variance.loop) {}
  void emit();

private:
  Dims getDims(plan::CarryOp carry) const { return tile.variance.getDims(carry.getResult()); }
  /// Gives the states buffers. `starts` gets the goals that set them, and `advances` those of a
  /// step.
  Buffers carry(ArrayRef<plan::CarryOp> carries, Goals &starts, Goals &advances);
  void runSteps(Int from, Int to, bool reverse, ArrayRef<Goal> goals);
  void runStretch(Int from, Int to);
  void finish(ArrayRef<Buffer> states, ArrayRef<Sum> sums);

  Tile &tile;
  Emitter &e;
  const plan::Loop &loop;
  /// In each step, at the start of each stretch, and in each step of its replay.
  Goals steps, entries, replays;
  Buffers replayed;
};

Buffers Steps::carry(ArrayRef<plan::CarryOp> carries, Goals &starts, Goals &advances) {
  Buffers states;
  for (plan::CarryOp carry : carries) {
    Buffer state = states.emplace_back(tile.createBuffer(carry.getType(), getDims(carry)));
    tile.hold(carry.getResult(), state);
    starts.push_back(tile.fill(state, getDims(carry), carry.getInit()));
    advances.emplace_back(tile.fill(state, getDims(carry), loop.getNext(carry))).subject = carry;
  }
  return states;
}

void Steps::runSteps(Int from, Int to, bool reverse, ArrayRef<Goal> goals) {
  tile.isBackwards = reverse;
  tile.forEachIndex(0, from, to, reverse, [&] { tile.run(goals); });
}

/// Replayed states go through the stretch the other way first, and are stashed at each step.
void Steps::runStretch(Int from, Int to) {
  llvm::SaveAndRestore index(tile.indices[0], from), local(tile.locals[0], from - tile.starts[0]);
  tile.runAlone(entries);
  Goals stashing = replays;
  Buffers stashes;
  for (auto [carry, state] : llvm::zip_equal(loop.replayed, replayed)) {
    Buffer &stash = stashes.emplace_back(tile.createStash(state, loop.interval));
    stashing.push_back(tile.fill(stash, getDims(carry), plan::CarryOp(carry).getResult()));
  }
  if (!stashes.empty())
    runSteps(from, to, !loop.isReverse(), stashing);
  for (auto [carry, stash] : llvm::zip_equal(loop.replayed, stashes))
    tile.hold(plan::CarryOp(carry).getResult(), stash);
  runSteps(from, to, loop.isReverse(), steps);
}

void Steps::finish(ArrayRef<Buffer> states, ArrayRef<Sum> sums) {
  for (auto [carry, state] : llvm::zip_equal(loop.carries, states))
    for (Operation *user : llvm::make_filter_range(carry->getUsers(), llvm::IsaPred<plan::LastOp>))
      tile.hold(user->getResults(), state);
  Goals stores;
  for (Operation *store : loop.finishes)
    stores.push_back(tile.makeStore(store));
  for (auto [total, sum] : llvm::zip_equal(loop.accumulators, sums)) {
    tile.hold(total->getResults(), sum.totals);
    for (Operation *store : total->getUsers())
      stores.push_back(tile.makeStore(store));
  }
  tile.runAlone(stores);
}

void Steps::emit() {
  Goals starts;
  Buffers states = carry(loop.carries, starts, steps);
  replayed = carry(loop.replayed, entries, replays);
  for (Operation *store : loop.stores)
    steps.push_back(tile.makeStore(store));
  for (Operation *store : loop.keeps)
    entries.push_back(tile.makeStore(store));
  SmallVector<Sum, 0> sums;
  for (plan::TotalOp total : loop.accumulators) {
    Dims dims = tile.variance.getDims(total.getOperation());
    Sum sum = sums.emplace_back(
        tile.createSum(total.getCombinerAttr(), total.getResultTypes(), dims, plan::stepDim));
    starts.push_back(tile.startSum(sum, total.getIdentity()));
    steps.push_back(
        {dims, total.getInputs(), [this, sum](ValueRange terms) { tile.add(sum, terms); }});
  }
  tile.runAlone(starts);
  Goals all = steps;
  all.append(replays);
  tile.hoist(all);
  tile.forEachBlock(e.i64(0), tile.ends[0], loop.isReverse(), all, [&](Int from, Int to) {
    if (loop.interval == 0)
      return runSteps(from, to, loop.isReverse(), steps);
    tile.forEachPiece(from, to, loop.interval, loop.isReverse(),
                      [&](Int first, Int last) { runStretch(first, last); });
  });
  finish(states, sums);
}

} // namespace

void emitSteps(Tile &tile) {
  Int runs = tile.e.boolean(true);
  for (plan::OnlyIfOp test : tile.fused.getOps<plan::OnlyIfOp>()) {
    Buffer verdict = tile.createBuffer(tile.e.getI1Type(), 0);
    tile.runAlone(tile.fill(verdict, 0, test.getCondition()));
    runs = tile.e(tile.read(verdict).front()) & runs;
  }
  tile.e.ifThen(runs, [&] { Steps(tile).emit(); });
}

} // namespace kernelfuse::cpu
