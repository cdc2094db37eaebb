// Random views.

#include "Builder.h"

#include <algorithm>

namespace kernelfuse::differential {

std::string Builder::addIndex(int64_t value) {
  std::string name = fresh({}).name;
  line(name, " = arith.constant ", value, " : index");
  return name;
}

std::string Builder::getSize(const Value &x, size_t d) {
  if (x.stated[d] >= 0)
    return std::to_string(x.stated[d]);
  std::string index = addIndex(static_cast<int64_t>(d)), name = fresh({}).name;
  line(name, " = tensor.dim ", x.name, ", ", index, " : ", x.getType());
  return name;
}

Value Builder::addEmpty(const Value &like) {
  Value empty = fresh(like);
  std::vector<std::string> sizes;
  for (size_t d = 0; d < like.shape.size(); ++d)
    if (like.stated[d] < 0)
      sizes.push_back(addIndex(like.shape[d]));
  line(empty.name, " = tensor.empty(", join(sizes, std::identity()), ") : ", empty.getType());
  return empty;
}

void Builder::addSlice(const Value &x) {
  Value y = fresh({{}, x.element, {}, {}});
  std::vector<std::string> offsets, sizes;
  Shape strides;
  for (size_t d = 0; d < x.shape.size(); ++d) {
    int64_t size = x.shape[d], stride = 1, offset = 0, count = size;
    std::string counted = getSize(x, d);
    if (size > 0 && random.oneIn(2)) {
      stride = random.among({1, 1, 1, 2, 3, -1, -1});
      offset =
          random.among<int64_t>({0, size - 1, random.below(size), std::min<int64_t>(size - 1, 1)});
      count = stride > 0 ? (size - offset + stride - 1) / stride : offset + 1;
      count = random.oneIn(2) ? count : 1 + random.below(count);
      counted = random.oneIn(2) ? std::to_string(count) : addIndex(count);
    }
    offsets.push_back(size > 0 && random.oneIn(2) ? std::to_string(offset) : addIndex(offset));
    sizes.push_back(counted);
    strides.push_back(stride);
    if (counted == "1" && y.shape.size() == d && random.oneIn(2))
      continue;
    y.shape.push_back(count);
    y.stated.push_back(counted.starts_with('%') ? -1 : count);
  }
  line(y.name, " = tensor.extract_slice ", x.name, "[", join(offsets, std::identity()), "] [",
       join(sizes, std::identity()), "] ", list(strides), " : ", x.getType(), " to ", y.getType());
  pool.push_back(y);
}

void Builder::addReshape(const Value &x) {
  if (x.shape.empty())
    return;
  bool collapses = x.shape.size() == 8 || (x.shape.size() > 1 && random.oneIn(2));
  int64_t groups = std::ssize(x.shape) - collapses, at = random.below(groups);
  std::vector<Shape> grouping;
  grouping.reserve(groups);
  for (int64_t g = 0; g < groups; ++g)
    grouping.push_back(g == at ? Shape{g, g + 1} : Shape{g + (g > at)});
  Value y = fresh(x);
  if (collapses) {
    y.shape[at] *= x.shape[at + 1];
    y.stated[at] = x.stated[at] < 0 || x.stated[at + 1] < 0 ? -1 : y.shape[at];
    y.shape.erase(y.shape.begin() + at + 1);
    y.stated.erase(y.stated.begin() + at + 1);
    line(y.name, " = tensor.collapse_shape ", x.name, " [", join(grouping, list),
         "] : ", x.getType(), " into ", y.getType());
    return pool.push_back(y);
  }
  int64_t factor = random.among({1, 2, 3, 4, 16}), side = random.below(2);
  factor = x.shape[at] % factor == 0 ? factor : 1;
  y.shape[at] /= factor;
  y.stated[at] = x.stated[at] < 0 ? -1 : y.shape[at];
  std::vector<std::string> sizes;
  sizes.reserve(x.shape.size());
  for (size_t d = 0; d < x.shape.size(); ++d)
    sizes.push_back(getSize(x, d));
  if (x.stated[at] < 0) {
    std::string divisor = addIndex(factor), whole = std::exchange(sizes[at], fresh({}).name);
    line(sizes[at], " = arith.divsi ", whole, ", ", divisor, " : index");
  } else {
    sizes[at] = std::to_string(y.shape[at]);
  }
  y.shape.insert(y.shape.begin() + at + side, factor);
  y.stated.insert(y.stated.begin() + at + side, factor);
  sizes.insert(sizes.begin() + at + side, std::to_string(factor));
  line(y.name, " = tensor.expand_shape ", x.name, " [", join(grouping, list), "] output_shape [",
       join(sizes, std::identity()), "] : ", x.getType(), " into ", y.getType());
  pool.push_back(y);
}

void Builder::addPad(const Value &x) {
  Value y = fresh(x), padding = addScalar(x.element);
  Shape low, high;
  for (size_t d = 0; d < x.shape.size(); ++d) {
    low.push_back(random.among({0, 0, 1, 4}));
    high.push_back(random.among({0, 0, 1, 4}));
    y.shape[d] += low[d] + high[d];
    y.stated[d] = x.stated[d] < 0 ? -1 : y.shape[d];
  }
  if (x.shape.empty() || !fits(y.shape))
    return;
  line(y.name, " = tensor.pad ", x.name, " low", list(low), " high", list(high), " {\n  ^bb0(",
       join(random.permutation(low.size()),
            [](int64_t d) { return concatenate("%i", d, ": index"); }),
       "):\ntensor.yield ", padding.name, " : ", padding.getType(), "\n  } : ", x.getType(), " to ",
       y.getType());
  pool.push_back(y);
}

void Builder::addConcat(const Value &x) {
  if (x.shape.empty())
    return;
  int64_t axis = random.below(std::ssize(x.shape));
  Values parts{x};
  Value y = fresh(x);
  for (int64_t more = random.among({1, 1, 2, 5}); more > 0; --more) {
    Value part = x;
    if (random.oneIn(2)) {
      part.shape[axis] = random.below(5);
      part.stated[axis] = x.stated[axis] < 0 ? -1 : part.shape[axis];
      part = addArgument(part, x.element);
    }
    parts.insert(parts.begin() + random.below(std::ssize(parts) + 1), part);
    y.shape[axis] += part.shape[axis];
  }
  y.stated[axis] = x.stated[axis] < 0 ? -1 : y.shape[axis];
  if (!fits(y.shape))
    return;
  line(y.name, " = tensor.concat dim(", axis, ") ", names(parts), " : (", types(parts), ") -> ",
       y.getType());
  pool.push_back(y);
}

void Builder::addTranspose(const Value &x) {
  if (x.shape.size() < 2)
    return;
  Shape order = random.permutation(x.shape.size());
  Value y = fresh(x);
  for (size_t d = 0; d < order.size(); ++d) {
    y.shape[d] = x.shape[order[d]];
    y.stated[d] = x.stated[order[d]];
  }
  Value empty = addEmpty(y);
  line(y.name, " = linalg.transpose ins(", x.name, " : ", x.getType(), ") outs(", empty.name, " : ",
       y.getType(), ") permutation = ", list(order));
  pool.push_back(y);
}

void Builder::addBroadcast(const Value &x) {
  int64_t at = random.below(std::ssize(x.shape) + 1), size = random.among({1, 3, 4, 32});
  Value y = fresh(x);
  y.shape.insert(y.shape.begin() + at, size);
  y.stated.insert(y.stated.begin() + at, random.oneIn(2) ? size : -1);
  if (!fits(y.shape))
    return;
  Value empty = addEmpty(y);
  line(y.name, " = linalg.broadcast ins(", x.name, " : ", x.getType(), ") outs(", empty.name, " : ",
       y.getType(), ") dimensions = [", at, "]");
  pool.push_back(y);
}

} // namespace kernelfuse::differential
