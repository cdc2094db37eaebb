// Random scans whose state has a small static dimension.

#include "Builder.h"

#include <algorithm>

namespace kernelfuse::differential {

Value Builder::withComponents(const Value &x, size_t place, int64_t count) {
  Value y = fresh(x);
  y.shape.insert(y.shape.begin() + static_cast<int64_t>(place), count);
  y.stated.insert(y.stated.begin() + static_cast<int64_t>(place), count);
  Value empty = addEmpty(y);
  line(y.name, " = linalg.broadcast ins(", x.name, " : ", x.getType(), ") outs(", empty.name, " : ",
       y.getType(), ") dimensions = [", place, "]");
  Value other = random.oneIn(2) ? addArgument(y, x.element) : findPartner(y, x.element),
        mixed = fresh(y);
  line(mixed.name, " = kernel.map ", names({y, other}), " : (", types({y, other}), ") -> ",
       y.getType(), " {\n^bb0(%a: ", getName(x.element), ", %b: ", getName(x.element),
       "):\n%r = arith.", isReal ? "mulf" : "xori", " %a, %b : ", getName(x.element),
       "\nkernel.yield %r : ", getName(x.element), "\n}");
  return mixed;
}

Value Builder::takeComponent(const Value &x, int64_t index) {
  return takeRange(x, x.shape.size() - 1, index, 1);
}

void Builder::addContractedScan(const Value &x) {
  if (x.shape.empty() || x.shape.size() > 6 || !fits(x.shape))
    return;
  int64_t rank = std::ssize(x.shape), place = random.oneIn(2) ? rank : random.below(rank),
          axis = random.below(rank);
  Value state = withComponents(x, place, random.among({2, 3, 4, 8, 12, 33, 48}));
  // A short reduction that is scanned next.
  if (random.oneIn(4)) {
    reduceAlong(state, {place});
    if (pool.back().shape.size() == state.shape.size())
      scanAlong(Value(pool.back()), axis + (axis >= place));
    return;
  }
  scanAlong(state, axis + (axis >= place));
  if (pool.back().shape != state.shape || pool.back().stated[place] <= 0)
    return;
  if (random.oneIn(3))
    results.push_back(pool.back());
  reduceAlong(Value(pool.back()), {place});
}

void Builder::addInterleavedScan(const Value &x) {
  if (x.shape.empty() || x.shape.size() > 6 || !fits(x.shape))
    return;
  int64_t rank = std::ssize(x.shape), count = random.among({2, 2, 3, 4}), axis = random.below(rank);
  Value all = withComponents(x, rank, count);
  if (random.oneIn(2))
    all = addArgument(all, x.element);
  Values parts, scanned;
  for (int64_t index = 0; index < count; ++index) {
    parts.push_back(takeComponent(all, index));
    scanned.push_back(fresh(parts.back()));
  }
  line(names(scanned), " = kernel.scan ",
       random.among({"add", "max", isReal ? "logaddexp" : "xor"}), " ", names(parts),
       " axis = ", axis, random.oneIn(3) ? " reverse" : "", " : (", types(parts), ") -> (",
       types(parts), ")");
  std::swap(scanned.front(), scanned[random.below(count)]);
  Value joined = fresh(all);
  line(joined.name, " = tensor.concat dim(", rank, ") ", names(scanned), " : (", types(scanned),
       ") -> ", joined.getType());
  pool.push_back(joined);
  if (random.oneIn(2))
    pool.push_back(combine(joined, all));
  if (random.oneIn(3))
    results.push_back(pool.back());
  if (random.oneIn(3))
    reduceAlong(Value(pool.back()), {rank});
  else if (random.oneIn(3))
    pool.push_back(takeComponent(Value(pool.back()), random.below(count)));
  else if (random.oneIn(2) && std::ranges::count(x.shape, 0) == 0)
    pool.push_back(takeRange(Value(pool.back()), axis, x.shape[axis] - 1, 1));
}

} // namespace kernelfuse::differential
