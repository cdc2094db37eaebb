// Random maps, scans, reductions and compactions.

#include "Builder.h"

#include <algorithm>

namespace kernelfuse::differential {

static int getBits(ElementType type) { return type == ElementType::I1 ? 1 : 8 * getByteSize(type); }

/// A real is made small, so that what is made from it does not swing between two close points.
static std::string convert(const std::string &to, const std::string &from, ElementType source,
                           ElementType target) {
  if (isFloat(source))
    return concatenate(to, " = math.asinh ", from, " : f64\n");
  std::string_view op = getBits(source) < getBits(target) ? "extsi" : "trunci";
  return concatenate(to, " = arith.", source == target ? "bitcast" : op, " ", from, " : ",
                     getName(source), " to ", getName(target), "\n");
}

std::string instantiate(std::string_view text, ElementType element) {
  std::string filled;
  for (char c : text)
    filled += c == '$' ? getName(element) : std::string_view(&c, 1);
  return filled;
}

/// The shape to which the operands broadcast, given that the first has its sizes.
static Value getCommon(const Values &operands) {
  Value common = operands.front();
  for (const Value &operand : operands)
    for (size_t d = 0, at = common.shape.size() - operand.shape.size(); d < operand.shape.size();
         ++d, ++at)
      if (operand.stated[d] != 1 && common.stated[at] < 0)
        common.stated[at] = operand.stated[d];
  return common;
}

Value Builder::apply(const Value &x, ElementType element, const std::string &code) {
  Value y = fresh(x, element);
  line(y.name, " = kernel.map ", x.name, " : (", x.getType(), ") -> ", y.getType(),
       " {\n  ^bb0(%a: ", getName(x.element), "):\n", instantiate(code, x.element),
       "kernel.yield %r : ", getName(element), "\n  }");
  return y;
}

void Builder::keep(const Values &results) {
  for (const Value &result : results) {
    if (isReal) {
      pool.push_back(isFloat(result.element)
                         ? result
                         : apply(result, ElementType::F64, "%r = arith.sitofp %a : $ to f64\n"));
    } else if (!isFloat(result.element)) {
      pool.push_back(result.element == ElementType::I1
                         ? apply(result, ElementType::I8, "%r = arith.extui %a : i1 to i8\n")
                         : result);
    } else if (random.oneIn(2)) {
      this->results.push_back(result);
    } else {
      ElementType same = std::array{ElementType::I16, ElementType::I32,
                                    ElementType::I64}[getByteSize(result.element) / 4];
      pool.push_back(
          apply(result, same, concatenate("%r = arith.bitcast %a : $ to ", getName(same), "\n")));
    }
  }
}

void Builder::addMap(const Value &x) {
  // Often against an earlier, larger tensor, as a reduction's result is used.
  Value like = pool[random.below(std::ssize(pool))];
  Values operands{like, x};
  bool isSmaller = like.shape.size() == x.shape.size();
  for (size_t d = 0; d < x.shape.size() && isSmaller; ++d)
    isSmaller = x.stated[d] == 1 || (x.shape[d] == like.shape[d] && like.stated[d] != 1);
  if (!isSmaller)
    operands = {x, findPartner(x)};
  if (random.oneIn(3))
    operands.push_back(random.oneIn(2) ? addScalar(chooseElement()) : findPartner(operands[0]));

  ElementType element = random.oneIn(2) ? x.element : chooseElement();
  std::string header, code = isReal ? "" : "%zero = arith.constant 0 : $\n";
  for (size_t i = 0; i < operands.size(); ++i) {
    header += concatenate(i > 0 ? ", " : "", "%in", i, ": ", getName(operands[i].element));
    code += convert(concatenate("%t", i), concatenate("%in", i), operands[i].element, element);
  }
  int64_t count = std::ssize(operands);
  for (int64_t last = count + 1 + random.below(3); count < last; ++count) {
    std::string left = concatenate("%t", count - 1),
                right = concatenate("%t", random.below(count - 1));
    if (isReal)
      code += writeRealStep(count, left, right);
    else if (random.oneIn(8))
      code += concatenate("%c", count, " = arith.cmpi slt, ", right, ", %zero : $\n%t", count,
                          " = scf.if %c", count, " -> $ {\n%n = arith.subi ", right, ", ", left,
                          " : $\nscf.yield %n : $\n} else {\nscf.yield ", left, " : $\n}\n");
    else
      code += concatenate(
          "%t", count, " = arith.",
          random.among({"addi", "addi", "subi", "muli", "xori", "xori", "maxsi", "minui"}), " ",
          left, ", ", right, " : $\n");
  }
  Values results{fresh(getCommon(operands), element)};
  std::string yield = concatenate("%t", count - 1, " : $");
  if (random.oneIn(3)) {
    results.push_back(fresh(results[0]));
    yield = concatenate("%t", count - 1, ", %t", random.below(count), " : $, $");
  }
  line(names(results), " = kernel.map ", names(operands), " : (", types(operands), ") -> (",
       types(results), ") {\n  ^bb0(", header, "):\n",
       instantiate(code + "kernel.yield " + yield, element), "\n  }");
  keep(results);
}

Value Builder::toSmallFloats(const Value &x, ElementType type) {
  if (random.oneIn(2))
    return addArgument(x, type);
  return apply(
      x, type,
      concatenate(
          "%k = arith.constant 7 : $\n%b = arith.andi %a, %k : $\n%r = arith.uitofp %b : $ to ",
          getName(type), "\n"));
}

Builder::Combiner Builder::chooseCombiner(const Value &x, bool mustCommute) {
  if (isReal)
    return chooseRealCombiner(x, mustCommute);
  switch (random.below(mustCommute ? 6 : 10)) {
  case 0: {
    ElementType type =
        random.among({ElementType::F16, ElementType::BF16, ElementType::F32, ElementType::F64});
    return {random.among({"add", "min", "max"}), "", {toSmallFloats(x, type)}};
  }
  case 1:
    return {random.among({"and", "or", "xor"}),
            "",
            {apply(x, ElementType::I1, "%r = arith.trunci %a : $ to i1\n")}};
  case 2:
    return {"",
            instantiate(
                concatenate("^bb0(%a: $, %b: $):\n%s = arith.addi %a, %b : $\n%r = arith.addi %s, ",
                            addScalar(x.element).name, " : $\nkernel.yield %r : $"),
                x.element),
            {x}};
  case 3:
    return {"add", "", {x, findPartner(x)}};
  case 4:
  case 5:
    return {random.among(
                {"add", "add", "add", "mul", "min", "max", "umin", "umax", "and", "or", "xor"}),
            "",
            {x}};
  case 6:
    // The last that is not a multiple of 4, or else the first.
    return {
        "",
        instantiate(
            "^bb0(%a: $, %b: $):\n%k = arith.constant 3 : $\n%z = arith.constant 0 : $\n%m = "
            "arith.andi %b, %k : $\n"
            "%c = arith.cmpi eq, %m, %z : $\n%r = arith.select %c, %a, %b : $\nkernel.yield %r : $",
            x.element),
        {x}};
  default:
    // Composes h -> a h + b. An odd a forgets nothing, so any fault of order shows.
    return {"",
            instantiate("^bb0(%a0: $, %b0: $, %a1: $, %b1: $):\n%a = arith.muli %a0, %a1 : $\n%m = "
                        "arith.muli %b0, %a1 : $\n"
                        "%b = arith.addi %m, %b1 : $\nkernel.yield %a, %b : $, $",
                        x.element),
            {apply(x, x.element, "%k = arith.constant 1 : $\n%r = arith.ori %a, %k : $\n"),
             findPartner(x, x.element)}};
  }
}

Values Builder::chooseInit(const Values &operands, const Shape &axes) {
  Value lines = getCommon(operands);
  for (int64_t axis : axes)
    lines.shape[axis] = lines.stated[axis] = 1;
  Values init;
  for (const Value &operand : operands)
    init.push_back(random.oneIn(2) ? addScalar(operand.element)
                                   : findPartner(lines, operand.element));
  return init;
}

void Builder::addScan(const Value &x) {
  if (x.shape.empty())
    return;
  int64_t axis = random.below(std::ssize(x.shape));
  if (random.oneIn(2))
    axis = std::ranges::max_element(x.shape) - x.shape.begin();
  scanAlong(x, axis);
}

void Builder::scanAlong(const Value &x, int64_t axis) {
  Combiner combiner = chooseCombiner(x, /*mustCommute=*/false);
  bool exclusive = random.oneIn(3);
  Values all = combiner.operands, results;
  std::string options =
      concatenate(exclusive ? " exclusive" : "", random.oneIn(3) ? " reverse" : "");
  if ((exclusive && (combiner.name.empty() || combiner.needsInit)) || random.oneIn(3)) {
    Values init = chooseInit(combiner.operands, {axis});
    options += " init(" + names(init) + ")";
    all.insert(all.end(), init.begin(), init.end());
  }
  Value common = getCommon(combiner.operands);
  if (random.oneIn(4)) {
    std::string rare =
        concatenate("%k = arith.constant ", random.among({1, 15, 127}),
                    " : $\n%m = arith.andi %a, %k : $\n%r = arith.cmpi eq, %m, %k : $\n");
    all.push_back(random.oneIn(2) ? apply(toIntegers(x), ElementType::I1, rare)
                                  : findPartner(common, ElementType::I1));
    options += " heads(" + all.back().name + ")";
    common = getCommon({common, all.back()});
  }
  for (const Value &operand : combiner.operands)
    results.push_back(fresh(common, operand.element));
  line(names(results), " = kernel.scan ", combiner.name, " ", names(combiner.operands),
       " axis = ", axis, options, " : (", types(all), ") -> (", types(results), ")",
       combiner.body.empty() ? "" : " {\n" + combiner.body + "\n  }");
  keep(results);
}

void Builder::addReduce(const Value &x) {
  if (x.shape.empty())
    return;
  Shape axes = random.permutation(x.shape.size());
  axes.resize(random.oneIn(3) ? 1 + random.below(std::ssize(axes)) : 1);
  if (axes.size() == 1 && random.oneIn(2))
    axes[0] = std::ranges::max_element(x.shape) - x.shape.begin();
  reduceAlong(x, axes);
}

void Builder::reduceAlong(const Value &x, const Shape &axes) {
  Combiner combiner = chooseCombiner(x, axes.size() > 1);
  Values all = combiner.operands, init, results;
  if (random.oneIn(3) ||
      ((combiner.name.empty() || combiner.needsInit) && std::ranges::count(x.shape, 0) > 0))
    init = chooseInit(combiner.operands, axes);
  all.insert(all.end(), init.begin(), init.end());
  Value lines = getCommon(combiner.operands);
  for (int64_t axis : axes)
    lines.shape[axis] = lines.stated[axis] = 1;
  for (const Value &operand : combiner.operands)
    results.push_back(fresh(lines, operand.element));
  line(names(results), " = kernel.reduce ", combiner.name, " ", names(combiner.operands),
       " axes = ", list(axes), init.empty() ? "" : " init(" + names(init) + ")", " : (", types(all),
       ") -> (", types(results), ")",
       combiner.body.empty() ? "" : " {\n" + combiner.body + "\n  }");
  keep(results);
  if (random.oneIn(2))
    addMap(pool.back());
}

void Builder::addCompact(const Value &x) {
  if (x.shape.empty())
    return;
  Value mask = x.shape.size() == 1
                   ? apply(toIntegers(x), ElementType::I1, "%r = arith.trunci %a : $ to i1\n")
                   : addArgument({{}, {}, {x.shape[0]}, {x.stated[0]}}, ElementType::I1);
  Value fill = addScalar(x.element), count = fresh({{}, ElementType::I64, {}, {}}), kept = fresh(x);
  line(names({kept, count}), " = kernel.compact ", x.name, " mask(", mask.name, ") fill(",
       fill.name, ") : (", types({x, mask, fill}), ") -> (", types({kept, count}), ")");
  keep({count, kept});
}

void Builder::addIota(const Value &x) {
  if (x.shape.empty())
    return;
  Value y = fresh(x, chooseInteger());
  line(y.name, " = kernel.iota ", x.name, " axis = ", random.below(std::ssize(x.shape)), " : (",
       x.getType(), ") -> ", y.getType());
  keep({y});
  addMap(Value(pool.back()));
}

} // namespace kernelfuse::differential
