// Searches for a loop's layout, by doubling and halving one or two of its numbers at a time.

#include "LoopCosts.h"

using namespace mlir;

namespace kernelfuse::plan {

static constexpr int mostThreads = 512, mostSteps = 2048, mostUnrolled = 16, mostEach = 16;

namespace {
/// Where a search begins. The costs have valleys that no move of two numbers crosses.
struct Start {
  int holders, threads, steps;
};
constexpr Start starts[] = {{32, 32, 64}, {32, 128, 16}, {64, 128, 16}, {256, 256, 16}};

class Search {
public:
  Search(const Loop &loop, ArrayRef<int64_t> sizes, const Architecture &architecture)
      : loop(loop), sizes(sizes), costs(loop, sizes, architecture) {
    for (int64_t d : llvm::seq(std::ssize(sizes)))
      shares.push_back(loop.getShare(d));
  }

  Layout getStart(const Start &start) const;
  /// Gives the cost of where it ends.
  double descend(Layout &layout) const;

private:
  int getMostExtent(int64_t dimension) const {
    return static_cast<int>(llvm::PowerOf2Ceil(
        std::min<int64_t>(shares[dimension].value_or(sizes[dimension]), 1 << 20)));
  }
  /// Whether a block must have the most.
  bool isFixed(int64_t dimension) const {
    return (loop.whole >> dimension & 1) != 0 || shares[dimension];
  }
  SmallVector<int *> getKnobs(Layout &layout) const;
  bool complete(Layout &layout) const;

  const Loop &loop;
  ArrayRef<int64_t> sizes;
  LoopCosts costs;
  SmallVector<std::optional<int64_t>> shares;
};
} // namespace

SmallVector<int *> Search::getKnobs(Layout &layout) const {
  SmallVector<int *> knobs{&layout.threads, &layout.steps, &layout.unroll};
  for (int64_t d : loop.order) {
    knobs.push_back(&layout.spread[d]);
    if (!isFixed(d))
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
    if (isFixed(d))
      layout.each[d] = std::max(getMostExtent(d) / layout.spread[d], 1);
    holders *= layout.spread[d];
    if (layout.getExtent(d) > getMostExtent(d) || holders > mostThreads ||
        (!isFixed(d) && layout.each[d] > mostEach))
      return false;
  }
  layout.threads = std::max({layout.threads, holders, warpLanes});
  if (!layout.isStaged() ||
      (holders > warpLanes && !loop.meetings.empty() && LoopTile(loop, layout).meetsInSteps()))
    layout.threads = std::max(holders, warpLanes);
  return layout.threads <= mostThreads && (loop.keeps.empty() || layout.unroll <= loop.interval) &&
         layout.unroll <= std::min(layout.steps, mostUnrolled) &&
         layout.steps <= std::min<int64_t>({getMostExtent(0), loop.getMostSteps(), mostSteps});
}

Layout Search::getStart(const Start &start) const {
  int holders = start.holders;
  Counts ones(sizes.size(), 1);
  int steps =
      static_cast<int>(std::min<int64_t>({start.steps, getMostExtent(0), loop.getMostSteps()}));
  Layout layout{start.threads, steps, loop.interval == 1 ? 1 : std::min(steps, 2),
                ones,          ones,  loop.staging};
  for (bool fixed : {true, false})
    for (int64_t d : loop.order)
      if (isFixed(d) == fixed) {
        layout.spread[d] = std::min(
            {holders, getMostExtent(d), fixed ? std::max(getMostExtent(d) / 8, 1) : holders});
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
  layout.residents = costs.countResidents(layout);
  return least;
}

std::optional<Layout> chooseLayout(ArrayRef<const Loop *> loops, ArrayRef<int64_t> sizes,
                                   const Architecture &architecture) {
  std::optional<Layout> best;
  double least = 0;
  for (const Loop *loop : loops) {
    Search search(*loop, sizes, architecture);
    for (const Start &start : starts) {
      Layout layout = search.getStart(start);
      double cost = search.descend(layout);
      if ((!best || cost < least) && LoopTile(*loop, layout).isSound())
        std::tie(best, least) = std::pair(layout, cost);
    }
  }
  return best;
}

} // namespace kernelfuse::plan
