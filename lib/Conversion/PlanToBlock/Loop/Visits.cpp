// The loop schedule: a block visits its tiles in order, with the next one's loads in flight.

#include "../Schedules.h"
#include "Steps.h"
#include "kernelfuse/Dialect/Block/IR/BlockOps.h"

using namespace mlir;

namespace kernelfuse::schedule {
namespace {

/// With replayed states, a block goes through each stretch's tiles their way, and then back its
/// own.
struct Visit {
  Int start, count;
  /// Whether it is the first in its stretch, and which states it runs.
  Int isFirst, replays, runs;
};

class Visits {
public:
  explicit Visits(Site &site);
  void emit();

private:
  Visit locate(Int number);
  std::vector<Frame> startFrames(ArrayRef<plan::Stage> stages);
  Values fetch(ArrayRef<plan::Stage> stages, ArrayRef<Frame> frames, Int start, Int count);
  Frame compute(const plan::Stage &stage, const Frame &base, const Visit &visit, ValueRange &words,
                ArrayRef<Frame> fed = {});
  std::vector<Frame> feed(const Visit &visit, ValueRange words);
  Values drain(const Visit &visit, ArrayRef<Frame> fed, ValueRange words, ValueRange totals);
  void sync() const;

  Site &site;
  Emitter &e;
  const plan::Loop &loop;
  Steps steps;
  std::vector<Frame> feeds, drains;
  int64_t tiles, inStretch;
  Int length, stretches, visits;
};

Visits::Visits(Site &site)
    : site(site), e(site.e), loop(site.loop), steps(site), feeds(startFrames(loop.feeds)),
      drains(startFrames(loop.drains)), tiles(site.tile.getStretch() / site.tile.layout.steps),
      inStretch(loop.replayed.empty() ? tiles : 2 * tiles - 1),
      length(e(loop.fused.getSizes().front())), stretches(length.ceilDiv(site.tile.getStretch())),
      visits(stretches * inStretch) {}

std::vector<Frame> Visits::startFrames(ArrayRef<plan::Stage> stages) {
  std::vector<Frame> frames;
  for (const plan::Stage &stage : stages) {
    plan::Operations ops = stage.ops;
    llvm::copy_if(stage.slice, std::back_inserter(ops),
                  [&](Operation *op) { return !loop.isHanded(op); });
    frames.emplace_back(site, site.tile.distribute(stage)).prepare(ops);
  }
  return frames;
}

Visit Visits::locate(Int number) {
  int64_t stretch = site.tile.getStretch(), size = site.tile.layout.steps;
  Int own = number / inStretch, turn = inStretch == 1 ? e.i64(0) : number % inStretch, tile = turn;
  Int replays = e.boolean(false), runs = e.boolean(true);
  if (!loop.replayed.empty()) {
    replays = turn < tiles;
    runs = turn >= tiles - 1;
    tile = runs.choose(turn - (tiles - 1), e.i64(tiles - 1) - turn);
  }
  if (loop.isReverse()) {
    own = stretches - 1 - own;
    tile = e.i64(tiles - 1) - tile;
  }
  Int start = own * stretch + tile * size;
  bool isWhole = loop.getSize(0).value_or(1) % stretch == 0;
  return {start, isWhole ? e.i32(size) : (length - start).min(size).max(0).toWidth(32),
          turn.equals(0), replays, runs};
}

auto getLoads(const plan::Stage &stage) {
  return llvm::map_range(llvm::make_filter_range(stage.slice, llvm::IsaPred<plan::LoadOp>),
                         llvm::CastTo<plan::LoadOp>);
}

Values Visits::fetch(ArrayRef<plan::Stage> stages, ArrayRef<Frame> frames, Int start, Int count) {
  Values words;
  for (auto [stage, base] : llvm::zip_equal(stages, frames)) {
    Frame frame = base.inTile(start, count);
    for (plan::LoadOp load : getLoads(stage))
      words.append(frame.fetch(load));
  }
  return words;
}

Frame Visits::compute(const plan::Stage &stage, const Frame &base, const Visit &visit,
                      ValueRange &words, ArrayRef<Frame> fed) {
  Frame frame = base.inTile(visit.start, visit.count);
  for (Value value : stage.kept)
    frame.set(value, allSteps, fed[stage.feed].get(value, allSteps));
  for (plan::LoadOp load : getLoads(stage))
    frame.accept(load, words);
  for (Operation *op : stage.slice) {
    auto total = dyn_cast<plan::TotalOp>(op);
    if (total && loop.isDrained(total))
      frame.readParts(total);
    else if (!loop.isHanded(op))
      frame.run(op, allSteps);
    else
      for (Value result : op->getResults())
        if (loop.handed.contains(result))
          frame.read(result, allSteps);
  }
  return frame;
}

std::vector<Frame> Visits::feed(const Visit &visit, ValueRange words) {
  std::vector<Frame> frames;
  Writes writes;
  for (auto [stage, base] : llvm::zip_equal(loop.feeds, feeds)) {
    Frame &frame = frames.emplace_back(compute(stage, base, visit, words));
    for (Value value : stage.values)
      frame.write(value, writes);
    flush(e, std::exchange(writes, {}));
  }
  return frames;
}

Values Visits::drain(const Visit &visit, ArrayRef<Frame> fed, ValueRange words, ValueRange totals) {
  Values next;
  for (auto [stage, base] : llvm::zip_equal(loop.drains, drains)) {
    Frame frame = compute(stage, base, visit, words, fed);
    for (Operation *op : stage.ops)
      if (auto total = dyn_cast<plan::TotalOp>(op))
        next.append(frame.accumulate(total, allSteps, totals.drop_front(next.size())));
      else
        frame.run(op, allSteps);
  }
  return next;
}

void Visits::sync() const {
  if (site.tile.layout.isStaged())
    block::SyncOp::create(e);
}

void Visits::emit() {
  auto fetchFeeds = [&](Int number) {
    Visit visit = locate(number);
    return fetch(loop.feeds, feeds, visit.start, (number < visits).choose(visit.count, e.i32(0)));
  };
  SmallVector<std::tuple<Frame *, plan::TotalOp, size_t>> sums;
  Values firstStates = steps.getFirstStates(), firstTotals, firstWords = fetchFeeds(e.i64(0)),
         firstReplayed;
  for (auto [stage, frame] : llvm::zip_equal(loop.drains, drains))
    for (Operation *op : stage.ops)
      if (auto total = dyn_cast<plan::TotalOp>(op)) {
        Values identities = frame.getIdentities(total);
        sums.emplace_back(&frame, total, identities.size());
        firstTotals.append(identities);
      }
  // They are on their way while the stretch before is run.
  auto restart = [&](Int number, const Values &replayed) {
    Visit visit = locate(number);
    return loop.replayed.empty()
               ? Values()
               : e.ifElse(
                     visit.isFirst & (number < visits),
                     [&] { return steps.getReplayedStates(visit.start & -site.tile.getStretch()); },
                     [&] { return replayed; });
  };
  for (plan::CarryOp carry : loop.replayed)
    firstReplayed.append(site.tile.holders.countPoints(loop.getDims(carry.getResult())),
                         e.zeros(carry.getType()).front());
  firstReplayed = restart(e.i64(0), firstReplayed);
  auto join = [](auto &...parts) {
    return llvm::to_vector_of<Value>(llvm::concat<Value>(parts...));
  };
  Values last = e.loop(
      e.i64(0), visits, 1, join(firstStates, firstTotals, firstReplayed, firstWords),
      [&](Int number, ValueRange carried) {
        Values states = take(carried, firstStates.size()),
               totals = take(carried, firstTotals.size()),
               replayed = take(carried, firstReplayed.size());
        Visit visit = locate(number);
        auto when = [&](Int condition, Values &values, function_ref<Values()> update) {
          values = e.ifElse(condition, update, [&] { return values; });
        };
        std::vector<Frame> fed = feed(visit, carried);
        Values late = fetch(loop.drains, drains, visit.start,
                            visit.runs.choose(visit.count, e.i32(0))),
               ahead = fetchFeeds(number + 1);
        sync();
        if (!loop.replayed.empty())
          when(visit.replays, replayed,
               [&] { return steps.replay(visit.start, visit.count, replayed); });
        replayed = restart(number + 1, replayed);
        when(visit.runs, states, [&] { return steps.run(visit.start, visit.count, states); });
        sync();
        when(visit.runs, totals, [&] { return drain(visit, fed, late, totals); });
        return join(states, totals, replayed, ahead);
      });
  ValueRange rest = last;
  steps.finish(take(rest, firstStates.size()));
  for (auto [frame, total, count] : sums)
    frame->finish(total, take(rest, count));
}

} // namespace

void emitLoop(Emitter &e, const plan::LoopTile &tile, Int block) {
  Site site(e, tile, block);
  Int runs = e.boolean(true);
  for (plan::OnlyIfOp test : tile.loop.fused.getOps<plan::OnlyIfOp>()) {
    Frame frame(site, tile.holders);
    frame.prepare(test.getOperation());
    runs = e(frame.get(test.getCondition(), 0).front()) & runs;
  }
  e.ifThen(runs, [&] { Visits(site).emit(); });
}

} // namespace kernelfuse::schedule
