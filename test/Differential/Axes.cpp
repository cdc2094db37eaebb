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
       " {\n^bb0(%a: ", element, ", %b: ", element, "):\n%r = arith.", isReal ? "subf" : "subi",
       " %a, %b : ", element, "\nkernel.yield %r : ", element, "\n}");
  return y;
}

Value Builder::takeRange(const Value &x, size_t axis, int64_t offset, int64_t count) {
  Value y = fresh(x);
  std::vector<std::string> offsets, sizes;
  for (size_t d = 0; d < x.shape.size(); ++d) {
    if (d == axis) {
      offsets.push_back(std::to_string(offset));
      sizes.push_back(std::to_string(count));
      continue;
    }
    // Upstream's verifier refuses a static offset into an empty dimension.
    offsets.push_back(x.stated[d] == 0 ? addIndex(0) : "0");
    sizes.push_back(getSize(x, d));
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

Value Builder::flip(const Value &x, int64_t axis) {
  Value y = fresh(x);
  std::vector<std::string> offsets(x.shape.size(), "0"), sizes;
  sizes.reserve(x.shape.size());
  for (size_t d = 0; d < x.shape.size(); ++d)
    sizes.push_back(getSize(x, d));
  std::string one = addIndex(1);
  line(offsets[axis] = fresh({}).name, " = arith.subi ",
       x.stated[axis] < 0 ? sizes[axis] : addIndex(x.shape[axis]), ", ", one, " : index");
  Shape strides(x.shape.size(), 1);
  strides[axis] = -1;
  line(y.name, " = tensor.extract_slice ", x.name, "[", join(offsets, std::identity()), "] [",
       join(sizes, std::identity()), "] ", list(strides), " : ", x.getType(), " to ", y.getType());
  return y;
}

void Builder::addRoundTrip(const Value &x) {
  if (x.shape.empty() || std::ranges::count(x.shape, 0) > 0)
    return;
  int64_t flipped = random.oneIn(2) ? random.below(std::ssize(x.shape)) : -1;
  if (flipped < 0)
    addReshape(x);
  Value y = flipped < 0 ? pool.back() : flip(x, flipped);
  int64_t axis = flipped >= 0 && random.oneIn(2) ? flipped : random.below(std::ssize(y.shape));
  if (random.oneIn(2))
    scanAlong(y, axis);
  else
    reduceAlong(y, {axis});
  Value made = pool.back();
  bool fits = made.element == x.element && made.shape.size() == y.shape.size();
  for (size_t d = 0; fits && d < y.shape.size(); ++d)
    fits = made.stated[d] == 1 || (made.shape[d] == y.shape[d] && made.stated[d] == y.stated[d]);
  if (!fits)
    return;
  made = combine(y, made);
  if (flipped >= 0)
    return pool.push_back(combine(x, flip(made, flipped)));
  if (y.shape.size() < 2)
    return;
  pool.push_back(made);
  addReshape(made);
  pool.push_back(combine(Value(pool.back()), addScalar(x.element)));
}

} // namespace kernelfuse::differential
