// Seeded random programs: their shapes, arguments and results.

#include "Builder.h"

#include <algorithm>

namespace kernelfuse::differential {

Value Builder::fresh(Value like, std::optional<ElementType> element) {
  like.name = "%v" + std::to_string(nextName++);
  like.element = element.value_or(like.element);
  return like;
}

ElementType Builder::chooseInteger() {
  return random.among(
      {ElementType::I8, ElementType::I16, ElementType::I32, ElementType::I32, ElementType::I64});
}

bool Builder::fits(const Shape &shape) const {
  int64_t count = 1;
  for (int64_t size : shape)
    count *= std::max<int64_t>(size, 1);
  return count <= maxElements && shape.size() <= 8;
}

Value Builder::addArgument(const Value &like, ElementType element) {
  return arguments.emplace_back(fresh(like, element));
}

Value Builder::addScalar(ElementType element) {
  Value scalar{{}, element, {}, {}, true};
  if (random.oneIn(2))
    return addArgument(scalar, element);
  scalar = fresh(scalar);
  line(scalar.name, " = arith.constant ", random.below(element == ElementType::I1 ? 2 : 8),
       isFloat(element) ? ".0" : "", " : ", getName(element));
  return scalar;
}

/// Sizes sit on and beside powers of two, where tiles, groups and vectors end.
Value Builder::addFirstArgument() {
  Value x;
  int64_t rank = random.among({1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 0, 8}), room = maxElements;
  bool isStatic = random.oneIn(3), isEven = random.oneIn(2);
  for (int64_t d = 0; d < rank; ++d) {
    int64_t most = std::bit_width(static_cast<uint64_t>(room));
    int64_t bits = rank > 4 ? random.below(std::min<int64_t>(most, 3))
                            : std::max(random.below(most), d == 0 ? random.below(most) : 0);
    int64_t size = int64_t{1} << bits;
    size += isEven ? random.among({0, 0, 1, 3}) * (size / 4 / 16 * 16)
                   : random.among<int64_t>({-1, 0, 1, 1, random.below(size)});
    x.shape.push_back(size == 0 && !random.oneIn(3) ? 3 : size);
    room = std::max<int64_t>(room / std::max<int64_t>(x.shape.back(), 1), 1);
  }
  Shape sizes = x.shape;
  for (int64_t d : random.permutation(rank)) {
    x.shape[x.stated.size()] = sizes[d];
    x.stated.push_back(isStatic || random.oneIn(4) ? sizes[d] : -1);
  }
  return addArgument(x, chooseElement());
}

Value Builder::addResized(Value like) {
  for (size_t d = 0; d < like.shape.size(); ++d) {
    int64_t &size = like.shape[d];
    size = random.among<int64_t>(
        {size, size, size / 2, 1 + random.below(size + 1), 1, d == 0 ? 2 * size : size});
    like.stated[d] = like.stated[d] < 0 ? -1 : size;
  }
  return addArgument(like, like.element);
}

static bool broadcastsTo(const Value &x, const Value &like) {
  if (x.shape.size() > like.shape.size())
    return false;
  for (size_t d = 0, at = like.shape.size() - x.shape.size(); d < x.shape.size(); ++d, ++at)
    if (x.stated[d] != 1 && (x.shape[d] != like.shape[at] || like.stated[at] == 1))
      return false;
  return true;
}

Value Builder::findPartner(const Value &like, std::optional<ElementType> element) {
  if (!random.oneIn(4))
    for (int64_t i : random.permutation(pool.size()))
      if (broadcastsTo(pool[i], like) && pool[i].name != like.name &&
          element.value_or(pool[i].element) == pool[i].element)
        return pool[i];
  Value partner = like;
  if (random.oneIn(3)) {
    for (size_t d = 0; d < like.shape.size(); ++d)
      if (random.oneIn(2))
        partner.shape[d] = partner.stated[d] = 1;
    int64_t dropped = random.below(std::ssize(like.shape) + 1);
    partner.shape.erase(partner.shape.begin(), partner.shape.begin() + dropped);
    partner.stated.erase(partner.stated.begin(), partner.stated.begin() + dropped);
  }
  partner.element = element.value_or(chooseElement());
  if (partner.shape.size() != 1 || partner.stated[0] < 1 || partner.stated[0] > 40 ||
      isFloat(partner.element))
    return addArgument(partner, partner.element);
  partner = fresh(partner);
  auto draw = [&](int64_t) { return random.below(partner.element == ElementType::I1 ? 2 : 100); };
  line(partner.name, " = arith.constant dense<[", join(Shape(partner.shape[0]), draw),
       "]> : ", partner.getType());
  return partner;
}

GeneratedProgram Builder::finish() {
  for (int64_t extra = random.below(3); extra > 0; --extra)
    results.push_back(pool[random.below(std::ssize(pool))]);

  GeneratedProgram program{{}, arguments, Shape(arguments.size(), -1)};
  std::string parameters;
  for (size_t a = 0; a < arguments.size(); ++a) {
    parameters += concatenate(a > 0 ? ", " : "", arguments[a].name, ": ", arguments[a].getType());
    for (int64_t r = 0; r < std::ssize(results) && program.aliases[a] < 0; ++r)
      if (results[r].getType() == arguments[a].getType() &&
          results[r].shape == arguments[a].shape && std::ranges::count(program.aliases, r) == 0 &&
          random.oneIn(2)) {
        program.aliases[a] = r;
        parameters += concatenate(" {kernel.alias = ", r, "}");
      }
  }
  program.text = concatenate("func.func @random(", parameters, ") -> (", types(results), ") {\n",
                             body, "  return ", names(results), " : ", types(results), "\n}\n");
  return program;
}

static void addOps(Builder &builder, Random &random) {
  bool hasViews = random.oneIn(2);
  for (int64_t ops = 1 + random.below(7); ops > 0; --ops) {
    Value x = random.oneIn(4) ? builder.pool[random.below(std::ssize(builder.pool))]
                              : builder.pool.back();
    auto add = random.among({&Builder::addMap, &Builder::addMap, &Builder::addMap,
                             &Builder::addScan, &Builder::addScan, &Builder::addScan,
                             &Builder::addScan, &Builder::addReduce, &Builder::addReduce,
                             random.among({&Builder::addCompact, &Builder::addIota})});
    if (random.oneIn(5))
      add = random.among({&Builder::addGather, &Builder::addScatter, &Builder::addContractedScan,
                          &Builder::addInterleavedScan});
    if (random.oneIn(5))
      add = random.among({&Builder::addSecondAxis, &Builder::addSecondAxis, &Builder::addDifference,
                          &Builder::addRoundTrip});
    if (hasViews && random.oneIn(2))
      add = random.among({&Builder::addSlice, &Builder::addSlice, &Builder::addReshape,
                          &Builder::addReshape, &Builder::addPad, &Builder::addConcat,
                          &Builder::addTranspose, &Builder::addBroadcast});
    (builder.*add)(x);
  }
  builder.results.push_back(builder.pool.back());
}

GeneratedProgram generateProgram(Random &random, int64_t maxElements, Arithmetic arithmetic) {
  Builder builder(random, maxElements, arithmetic);
  Values firsts{builder.addFirstArgument()};
  for (int64_t copies = random.among({0, 0, 0, 0, 0, 1, 2, 4}); copies > 0; --copies)
    firsts.push_back(builder.addResized(firsts.front()));
  // The same draws give mostly the same ops, and so batches.
  const Random start = random;
  for (const Value &first : firsts) {
    random = start;
    builder.pool = {first};
    addOps(builder, random);
  }
  return builder.finish();
}

} // namespace kernelfuse::differential
