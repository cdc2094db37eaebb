// Random gathers and scatters.

#include "Builder.h"

namespace kernelfuse::differential {

Value Builder::toIndices(const Value &like, int64_t size) {
  Value x = toIntegers(like);
  // As they are, they are wild.
  if (random.oneIn(8))
    return x;
  return apply(x, ElementType::I64,
               concatenate("%w = arith.", x.element == ElementType::I64 ? "bitcast" : "extui",
                           " %a : $ to i64\n%n = arith.constant ", size + 2,
                           " : i64\n%one = arith.constant 1 : i64\n%m = arith.remui %w, %n : "
                           "i64\n%r = arith.subi %m, %one : i64\n"));
}

/// A tensor like `x` with another size on the axis, and perhaps with size 1 on others.
static Value resize(Random &random, Value x, size_t axis, bool mayBroadcast) {
  x.shape[axis] =
      random.among<int64_t>({x.shape[axis], 1 + random.below(x.shape[axis] + 1), random.below(3)});
  x.stated[axis] = random.oneIn(2) ? -1 : x.shape[axis];
  for (size_t d = 0; d < x.shape.size() && mayBroadcast; ++d)
    if (d != axis && random.oneIn(2))
      x.shape[d] = x.stated[d] = 1;
  return x;
}

void Builder::addGather(const Value &x) {
  if (x.shape.empty())
    return;
  size_t axis = random.below(std::ssize(x.shape));
  bool isSource = random.oneIn(2);
  Value other = addArgument(resize(random, x, axis, /*mayBroadcast=*/true), chooseElement());
  Value source = isSource ? x : other,
        indices = toIndices(isSource ? other : x, source.shape[axis]);
  Value y = fresh(x, source.element);
  y.shape[axis] = indices.shape[axis];
  y.stated[axis] = indices.stated[axis];
  if (!fits(y.shape))
    return;
  Values all{source, indices};
  if (random.oneIn(2))
    all.push_back(addScalar(source.element));
  line(y.name, " = kernel.gather ", source.name, " at(", indices.name, ") axis = ", axis,
       all.size() > 2 ? " fill(" + all.back().name + ")" : "", " : (", types(all), ") -> ",
       y.getType());
  keep({y});
}

void Builder::addScatter(const Value &x) {
  if (x.shape.empty())
    return;
  size_t axis = random.below(std::ssize(x.shape));
  Value base = random.oneIn(3) ? pool[random.below(std::ssize(pool))] : x;
  if (base.getType() != x.getType() || base.shape != x.shape || random.oneIn(2))
    base = addArgument(resize(random, x, axis, /*mayBroadcast=*/false), x.element);
  std::string combiner =
      random.among({"", "", "add", "add", "mul", "min", "max", "umin", "umax", "and", "or", "xor"});
  if (isReal)
    combiner = random.among({"", "add", "min", "max"});
  Value values = x, indices;
  bool isUnique = combiner.empty() && random.oneIn(3);
  if (isUnique) {
    // Rising places, as a compaction has.
    Value steps = x;
    for (size_t d = 0; d < x.shape.size(); ++d)
      if (d != axis && random.oneIn(2))
        steps.shape[d] = steps.stated[d] = 1;
    steps = apply(addArgument(steps, ElementType::I32), ElementType::I32,
                  "%one = arith.constant 1 : $\n%bit = arith.andi %a, %one : $\n%r = arith.addi "
                  "%bit, %one : $\n");
    indices = fresh(steps);
    line(indices.name, " = kernel.scan add ", steps.name, " axis = ", axis, " exclusive : (",
         steps.getType(), ") -> ", steps.getType());
  } else {
    indices = toIndices(random.oneIn(2) ? x : findPartner(x), base.shape[axis]);
    values = random.oneIn(4) && indices.shape == x.shape ? addScalar(x.element) : x;
  }
  if (!isReal && combiner == "add" && !values.isScalar && random.oneIn(2)) {
    ElementType type =
        random.among({ElementType::F16, ElementType::BF16, ElementType::F32, ElementType::F64});
    values = toSmallFloats(values, type);
    base = toSmallFloats(base, type);
  }
  Value y = fresh(base);
  line(y.name, " = kernel.scatter ", combiner, " ", values.name, " into(", base.name, ") at(",
       indices.name, ") axis = ", axis, isUnique ? " unique" : "", " : (",
       types({values, base, indices}), ") -> ", y.getType());
  keep({y});
}

} // namespace kernelfuse::differential
