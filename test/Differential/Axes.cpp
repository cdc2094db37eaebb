// Random work along two axes of one tensor, and shifts of what has just been scanned.

#include "Builder.h"

#include <algorithm>

namespace kernelfuse::differential {

void Builder::addSecondAxis(const Value &x) {
  if (x.shape.size() < 2)
    return;
  Shape order = random.permutation(x.shape.size());
  if (random.oneIn(2))
    std::swap(order[0], *std::ranges::max_element(order));
  Shape lines{order[0]},
      across(order.begin() + 1, order.begin() + 2 + random.below(std::ssize(order) - 1));
  auto keepLast = [&] { return results.emplace_back(pool.back()); };
  auto hasSameShape = [&] { return pool.back().shape == x.shape; };
  switch (random.below(4)) {
  case 0:
    reduceAlong(x, across);
    keepLast();
    return reduceAlong(x, lines);
  case 1: {
    // As in the gradient of a norm.
    reduceAlong(x, lines);
    Value total = pool.back();
    bool fits = total.element == x.element && total.shape.size() == x.shape.size();
    for (size_t d = 0; fits && d < x.shape.size(); ++d)
      fits = total.stated[d] == 1 || total.shape[d] == x.shape[d];
    pool.push_back(fits ? combine(x, total) : x);
    reduceAlong(keepLast(), across);
    return;
  }
  default:
    scanAlong(x, lines[0]);
    if (hasSameShape())
      reduceAlong(Value(pool.back()), across);
    if (pool.back().shape.size() == x.shape.size() && random.oneIn(3))
      scanAlong(Value(pool.back()), lines[0]);
  }
}

Value Builder::combine(const Value &x, const Value &other) {
  Value y = fresh(x);
  std::string_view element = getName(x.element);
  line(y.name, " = kernel.map ", names({x, other}), " : (", types({x, other}), ") -> ", y.getType(),
       " {\n^bb0(%a: ", element, ", %b: ", element, "):\n%r = arith.subi %a, %b : ", element,
       "\nkernel.yield %r : ", element, "\n}");
  return y;
}

Value Builder::takeRange(const Value &x, size_t axis, int64_t offset, int64_t count) {
  Value y = fresh(x);
  std::vector<std::string> offsets, sizes;
  for (size_t d = 0; d < x.shape.size(); ++d) {
    offsets.push_back(d == axis ? std::to_string(offset) : "0");
    sizes.push_back(d == axis ? std::to_string(count) : getSize(x, d));
  }
  y.shape[axis] = y.stated[axis] = count;
  line(y.name, " = tensor.extract_slice ", x.name, "[", join(offsets, std::identity()), "] [",
       join(sizes, std::identity()), "] ", list(Shape(x.shape.size(), 1)), " : ", x.getType(),
       " to ", y.getType());
  return y;
}

void Builder::addDifference(const Value &x) {
  if (x.shape.empty() || std::ranges::count(x.shape, 0) > 0)
    return;
  int64_t axis = random.oneIn(2) ? std::ssize(x.shape) - 1 : random.below(std::ssize(x.shape)),
          distance = random.among({1, 1, 2, 3, 8});
  Value y = x;
  if (!random.oneIn(3)) {
    scanAlong(x, axis);
    y = pool.back();
  }
  if (y.shape != x.shape || y.shape[axis] <= distance + 1)
    return;
  int64_t count = y.shape[axis] - distance;
  Value earlier = takeRange(y, axis, 0, count);
  if (random.oneIn(2))
    return pool.push_back(combine(takeRange(y, axis, distance, count), earlier));
  Value shifted = fresh(y), end = takeRange(addArgument(y, y.element), axis, 0, distance);
  shifted.stated[axis] = y.shape[axis];
  line(shifted.name, " = tensor.concat dim(", axis, ") ", names({end, earlier}), " : (",
       types({end, earlier}), ") -> ", shifted.getType());
  pool.push_back(combine(shifted, y));
}

} // namespace kernelfuse::differential
