// Searches for a loop's layout, by doubling and halving one or two of its numbers at a time.

#include "LoopCosts.h"

using namespace mlir;

namespace kernelfuse::plan {

static constexpr int mostThreads = 512, mostSteps = 2048, mostUnrolled = 16, mostEach = 16;

namespace {
class Search {
public:
  Search(const Loop &loop, ArrayRef<int64_t> sizes, const Architecture &architecture)
      : loop(loop), sizes(sizes), costs(loop, sizes, architecture) {}

  Layout getStart(int holders) const;
  /// Gives the cost of where it ends.
  double descend(Layout &layout) const;

private:
  int getMostExtent(int64_t dimension) const {
    return static_cast<int>(llvm::PowerOf2Ceil(std::min<int64_t>(sizes[dimension], 1 << 20)));
  }
  bool isWhole(int64_t dimension) const { return (loop.whole >> dimension & 1) != 0; }
  SmallVector<int *> getKnobs(Layout &layout) const;
  bool complete(Layout &layout) const;

  const Loop &loop;
  ArrayRef<int64_t> sizes;
  LoopCosts costs;
};
} // namespace

SmallVector<int *> Search::getKnobs(Layout &layout) const {
  SmallVector<int *> knobs{&layout.threads, &layout.steps, &layout.unroll};
  for (int64_t d : loop.order) {
    knobs.push_back(&layout.spread[d]);
    if (!isWhole(d))
      knobs.push_back(&layout.each[d]);
  }
  return knobs;
}

/// Sets what follows from the knobs, and says whether all is in range.
bool Search::complete(Layout &layout) const {
  if (llvm::any_of(getKnobs(layout), [](const int *knob) { return *knob == 0; }))
    return false;
  int holders = 1;
  for (int64_t d : loop.order) {
    if (isWhole(d))
      layout.each[d] = std::max(getMostExtent(d) / layout.spread[d], 1);
    holders *= layout.spread[d];
    if (layout.getExtent(d) > getMostExtent(d) || holders > mostThreads ||
        (!isWhole(d) && layout.each[d] > mostEach))
      return false;
  }
  layout.threads = std::max({layout.threads, holders, warpLanes});
  if (!layout.staged ||
      (holders > warpLanes && !loop.meetings.empty() && LoopTile(loop, layout).meetsInSteps()))
    layout.threads = std::max(holders, warpLanes);
  return layout.threads <= mostThreads && layout.unroll <= std::min(layout.steps, mostUnrolled) &&
         layout.steps <=
             std::min<int64_t>(getMostExtent(0), loop.interval > 0 ? loop.interval : mostSteps);
}

Layout Search::getStart(int holders) const {
  Counts ones(sizes.size(), 1);
  int steps = static_cast<int>(
      std::min<int64_t>({16, getMostExtent(0), loop.interval > 0 ? loop.interval : mostSteps}));
  Layout layout{128, steps, std::min(steps, 2), ones, ones, loop.isStaged};
  for (bool whole : {true, false})
    for (int64_t d : loop.order)
      if (isWhole(d) == whole) {
        layout.spread[d] = std::min(
            {holders, getMostExtent(d), whole ? std::max(getMostExtent(d) / 8, 1) : holders});
        holders /= layout.spread[d];
      }
  complete(layout);
  return layout;
}

double Search::descend(Layout &layout) const {
  double least = costs.estimate(layout);
  size_t moves = 2 * getKnobs(layout).size();
  auto attempt = [&](ArrayRef<size_t> chosen) {
    Layout moved = layout;
    SmallVector<int *> knobs = getKnobs(moved);
    for (size_t move : chosen)
      *knobs[move / 2] = move % 2 == 0 ? *knobs[move / 2] * 2 : *knobs[move / 2] / 2;
    double cost = complete(moved) && moved != layout ? costs.estimate(moved) : least;
    if (cost >= 0.995 * least)
      return false;
    layout = moved;
    least = cost;
    return true;
  };
  for (bool hasMoved = true; std::exchange(hasMoved, false);) {
    for (size_t move = 0; move < moves; ++move)
      hasMoved |= attempt(move);
    for (size_t move = 0; move < moves && !hasMoved; ++move)
      for (size_t other = 0; other < move; ++other)
        hasMoved |= attempt({move, other});
  }
  return least;
}

std::optional<Layout> chooseLayout(const Loop &loop, ArrayRef<int64_t> sizes,
                                   const Architecture &architecture) {
  Search search(loop, sizes, architecture);
  Layout narrow = search.getStart(warpLanes), wide = search.getStart(8 * warpLanes);
  Layout best = search.descend(narrow) <= search.descend(wide) ? narrow : wide;
  return LoopTile(loop, best).isSound() ? std::optional(best) : std::nullopt;
}

} // namespace kernelfuse::plan
