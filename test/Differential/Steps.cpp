// Random recurrences: steps of every closed form and of none, on one long line and on many short
// ones.

#include "Builder.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <regex>

namespace kernelfuse::differential {
namespace {

enum class Form : uint8_t { Affine, MaxPlus, MinPlus, LogSum, Ratio, None };

/// Types are written with $ for the float. A state is lines by width, and the inputs have the steps
/// in front.
class StepWriter {
public:
  StepWriter(Random &random, int64_t maxElements);
  GeneratedLoop write();

private:
  struct Named {
    std::string name, type;
  };
  using List = std::vector<Named>;

  std::string getType(const Shape &stated, std::string_view element = "$") const;
  template <typename... Parts>
  Named define(const std::string &type, const Parts &...parts) {
    Named made{concatenate("%v", next++), type};
    body += concatenate("  ", made.name, " = ", parts..., "\n");
    return made;
  }
  /// `code` makes `%r` from `%a`, `%b` and so on. Each of its lines ends in the float type.
  Named map(const List &operands, const std::string &type, std::string_view code);
  Named convert(const Named &x, const std::string &type, const char *from, const char *to);
  Named reduce(const Named &x, const char *combiner, Shape stated, size_t axis);
  /// Each dimension is a place in `sizes`, or -1 for a size of 1.
  Named addArgument(const Shape &dimensions, ElementType element = ElementType::F64);
  Named moveAffine(const Named &h, const Named &other, const Named &x);
  Named move(Form form, const Named &h, const Named &other, const Named &x);
  Named addEnding(const Named &y, const Named &xs);
  List writeStep(const List &states, const List &slices);

  Random &random;
  /// Of the steps, the lines and the width.
  Shape sizes, stated;
  std::string body, state;
  Values arguments;
  Named weights, matrix, choices;
  int next = 0;
  bool isSmooth = true;
};

StepWriter::StepWriter(Random &random, int64_t maxElements) : random(random) {
  if (random.oneIn(3)) {
    sizes = {4096 + random.below(300), random.among({1, 1, 2}), random.among({1, 1, 2, 3})};
  } else {
    sizes = {random.among({1, 2, 7, 16, 64, 65, 96, 150, 300}), random.among({1, 3, 40, 300}),
             random.among({1, 2, 4, 5, 8, 33})};
    sizes[1] = std::clamp<int64_t>(maxElements / sizes[0] / sizes[2], 1, sizes[1]);
  }
  stated = {random.oneIn(2) ? sizes[0] : -1, random.oneIn(2) ? sizes[1] : -1, sizes[2]};
  state = getType({stated[1], stated[2]});
}

std::string StepWriter::getType(const Shape &shape, std::string_view element) const {
  std::string type = "tensor<";
  for (int64_t size : shape)
    type += size < 0 ? "?x" : concatenate(size, "x");
  return concatenate(type, element, ">");
}

StepWriter::Named StepWriter::map(const List &operands, const std::string &type,
                                  std::string_view code) {
  std::string inside = "^bb0(";
  for (auto [number, operand] : llvm::enumerate(operands))
    inside += concatenate(number > 0 ? ", %" : "%", static_cast<char>('a' + number), ": ",
                          operand.type.ends_with("i1>") ? "i1" : "$");
  inside += "):\n";
  for (const char *number : {"0.25", "0.5", "0.75", "3.0"})
    inside += concatenate("    %k", number, " = arith.constant ", number, " : $\n");
  for (llvm::StringRef line : llvm::split(code, ';'))
    inside += concatenate("    ", line.trim().str(), " : $\n");
  return define(type, "kernel.map ", join(operands, &Named::name), " : (",
                join(operands, &Named::type), ") -> ", type, " {\n  ", inside,
                "    kernel.yield %r : $\n  }");
}

/// Arguments and results are f64, whatever the float is. `finish` names the op.
StepWriter::Named StepWriter::convert(const Named &x, const std::string &type, const char *from,
                                      const char *to) {
  return define(type, "kernel.map ", x.name, " : (", x.type, ") -> ", type, " {\n  ^bb0(%a: ", from,
                "):\n    %r = arith.convert %a : ", from, " to ", to,
                "\n    kernel.yield %r : ", to, "\n  }");
}

StepWriter::Named StepWriter::reduce(const Named &x, const char *combiner, Shape shape,
                                     size_t axis) {
  shape[axis] = 1;
  return define(getType(shape), "kernel.reduce ", combiner, " ", x.name, " axes = [", axis, "] : (",
                x.type, ") -> ", getType(shape));
}

StepWriter::Named StepWriter::addArgument(const Shape &dimensions, ElementType element) {
  Value &argument = arguments.emplace_back(Value{concatenate("%v", next++), element});
  for (int64_t d : dimensions) {
    argument.shape.push_back(d < 0 ? 1 : sizes[d]);
    argument.stated.push_back(d < 0 ? 1 : stated[d]);
  }
  Named given{argument.name, argument.getType()};
  return element == ElementType::F64 ? convert(given, getType(argument.stated), "f64", "$") : given;
}

/// Every move keeps the states bounded, and forgets them over time.
StepWriter::Named StepWriter::moveAffine(const Named &h, const Named &other, const Named &x) {
  int64_t lines = stated[1], width = stated[2];
  std::string mean =
      concatenate("%n = arith.constant ", width,
                  ".5; %m = arith.divf %a, %n; %s = arith.mulf %m, %k0.75; %r = arith.addf %s, %b");
  switch (random.below(8)) {
  case 0:
    return map({h, other, x}, state,
               "%g = arith.mulf %c, %k0.5; %p = arith.mulf %a, %g; %r = math.fma %b, %k0.25, %p");
  case 1:
    return map({h, other, x, weights}, state,
               "%s = arith.subf %b, %a; %n = math.fma %d, %d, %k3.0; %q = arith.divf %s, %n; %r = "
               "arith.subf %q, %c");
  case 2:
    return map({h, choices, x}, state, "%p = arith.mulf %a, %k0.75; %r = arith.select %b, %c, %p");
  case 3:
    return map({reduce(h, "add", {lines, width}, 1), x}, state, mean);
  case 4: {
    std::string columns = getType({lines, 1, width});
    Named count = define("index", "tensor.dim ", h.name, ", %zero : ", state);
    Named row = define(columns, "tensor.expand_shape ", h.name, " [[0], [1, 2]] output_shape [",
                       lines < 0 ? count.name : std::to_string(lines), ", 1, ", width,
                       "] : ", state, " into ", columns);
    Named sums =
        reduce(map({row, matrix}, getType({lines, width, width}), "%r = arith.mulf %a, %b"), "add",
               {lines, width, width}, 2);
    return map({define(state, "tensor.collapse_shape ", sums.name, " [[0], [1, 2]] : ", sums.type,
                       " into ", state),
                x},
               state, mean);
  }
  case 5: {
    Named count = define("index", "tensor.dim ", h.name, ", %zero : ", state);
    Named flipped = define(state, "tensor.extract_slice ", h.name, "[0, ", width - 1, "] [",
                           lines < 0 ? count.name : std::to_string(lines), ", ", width,
                           "] [1, -1] : ", state, " to ", state);
    return map({flipped, x}, state, "%r = math.fma %a, %k0.75, %b");
  }
  default:
    // As Python writes it, with a map for each op.
    return map({map({h, map({x}, x.type, "%r = math.sin %a")}, state, "%r = arith.mulf %a, %b"), x},
               state, "%r = arith.addf %a, %b");
  }
}

StepWriter::Named StepWriter::move(Form form, const Named &h, const Named &other, const Named &x) {
  if (form == Form::Affine)
    return moveAffine(h, other, x);
  isSmooth &= form != Form::MaxPlus && form != Form::MinPlus;
  // Another state comes in as if it were an input, which makes a cascade.
  Named input = other.name == h.name
                    ? x
                    : map({x, other}, state, "%s = arith.addf %a, %b; %r = math.tanh %s");
  const char *code = nullptr;
  switch (form) {
  case Form::MaxPlus:
    code = random.among(
        {"%s = arith.subf %a, %k0.5; %r = arith.maximumf %s, %b",
         "%s = arith.addf %b, %a; %t = arith.subf %s, %k0.75; %r = arith.maximumf %k0.25, %t"});
    break;
  case Form::MinPlus:
    code = "%s = arith.addf %k0.25, %a; %r = arith.minimumf %b, %s";
    break;
  case Form::LogSum:
    code = "%s = arith.subf %a, %k0.5; %p = math.exp %s; %q = math.exp %b; %t = arith.addf %p, %q; "
           "%r = math.log %t";
    break;
  case Form::Ratio:
    code = "%p = math.fma %a, %k0.5, %b; %q = math.fma %a, %k0.25, %k3.0; %r = arith.divf %p, %q";
    break;
  default:
    if (random.oneIn(4)) {
      isSmooth = false;
      return map({h, input, reduce(h, "max", {stated[1], stated[2]}, 1)}, state,
                 "%s = arith.subf %a, %c; %r = math.fma %s, %k0.25, %b");
    }
    code = random.among({"%s = math.fma %a, %k0.75, %b; %r = math.tanh %s",
                         "%s = math.cos %a; %p = arith.mulf %s, %b; %r = arith.mulf %p, %k0.75"});
  }
  return map({h, input}, state, code);
}

StepWriter::List StepWriter::writeStep(const List &states, const List &slices) {
  List next = states;
  bool isAffine = random.oneIn(3);
  for (Named &h : next) {
    Form form = isAffine ? Form::Affine : static_cast<Form>(random.below(6));
    for (int64_t moves = 1 + random.below(2); moves > 0; --moves) {
      // Only affine states may also depend on later ones.
      Named other = next[random.below(isAffine ? std::ssize(next) : &h - next.data() + 1)];
      h = move(form, h, other,
               random.oneIn(3) ? map({slices[0], slices[1]}, state, "%r = arith.mulf %a, %b")
                               : slices[0]);
    }
  }
  return next;
}

StepWriter::Named StepWriter::addEnding(const Named &y, const Named &xs) {
  Named mixed = map({y, xs}, y.type, "%s = math.sin %a; %r = arith.mulf %s, %b");
  Named end = random.oneIn(2) ? y : mixed;
  if (random.oneIn(2))
    end = reduce(end, "add", stated, random.below(3));
  return end;
}

GeneratedLoop StepWriter::write() {
  body = "  %zero = arith.constant 0 : index\n";
  List inputs{addArgument({0, 1, 2}), addArgument({0, -1, 2}),
              addArgument({0, 1, -1}, ElementType::I1)},
      init, states, slices;
  weights = addArgument({2});
  matrix = addArgument({2, 2});
  for (int64_t count = 1 + random.below(3); count > 0; --count) {
    init.push_back(addArgument({1, 2}));
    states.push_back({concatenate("%h", count), state});
  }
  slices = {{"%x", state},
            {"%shared", getType({1, stated[2]})},
            {"%choices", getType({stated[1], 1}, "i1")}};
  choices = slices.back();
  List counted;
  if (random.oneIn(4)) {
    init.push_back(addArgument({1, 2}, ElementType::I32));
    inputs.push_back(addArgument({0, 1, 2}, ElementType::I32));
    counted = {{"%count", init.back().type}};
    slices.push_back({"%factors", init.back().type});
  }
  List operands = init;
  llvm::append_range(operands, inputs);
  std::string options = random.oneIn(2) ? " reverse" : "";
  if (random.oneIn(4)) {
    operands.push_back(addArgument({0, random.among({1, -1}), -1}, ElementType::I1));
    options += concatenate(" heads(", operands.back().name, ")");
  }

  std::string before = std::exchange(body, "");
  List yielded = writeStep(states, slices),
       outputs{yielded.back(), random.oneIn(2) ? states.front() : yielded.front()};
  for (const Named &count : counted) {
    Named product = define(count.type, "arith.muli %count, %factors : ", count.type);
    yielded.push_back(define(count.type, "arith.subi %factors, ", product.name, " : ", count.type));
  }
  List made = init;
  made.insert(made.end(), outputs.size(), inputs.front());
  for (auto [number, result] : llvm::enumerate(made))
    result.name = concatenate("%loop#", number);
  llvm::append_range(yielded, outputs);
  llvm::append_range(states, llvm::concat<Named>(counted, slices));
  body = concatenate(before, "  %loop:", made.size(), " = kernel.recur init(",
                     join(init, &Named::name), ") over(", join(inputs, &Named::name), ")", options,
                     " : (", join(operands, &Named::type), ") -> (", join(made, &Named::type),
                     ") {\n  ^bb0(",
                     join(states, [](const Named &own) { return own.name + ": " + own.type; }),
                     "):\n", body, "  kernel.yield ", join(yielded, &Named::name), " : ",
                     join(yielded, &Named::type), "\n  }\n");

  for (Named &result : llvm::drop_begin(made, init.size()))
    result = addEnding(result, inputs.front());
  for (Named &result : made)
    if (std::string wide = instantiate(result.type, ElementType::F64); wide != result.type)
      result = convert(result, wide, "$", "f64");
  std::string text =
      concatenate("func.func @random(",
                  join(arguments, [](const Value &own) { return own.name + ": " + own.getType(); }),
                  ") -> (", join(made, &Named::type), ") {\n", body, "  return ",
                  join(made, &Named::name), " : ", join(made, &Named::type), "\n}\n");
  auto finish = [&](ElementType element) {
    std::string own = instantiate(text, element);
    for (auto [from, to] :
         {std::pair("convert %a : f64 to f64", "maximumf %a, %a : f64"),
          std::pair("convert %a : f64", "truncf %a : f64"), std::pair("convert", "extf")})
      own = std::regex_replace(own, std::regex(from), to);
    return GeneratedProgram{own, arguments, Shape(arguments.size(), -1)};
  };
  return {finish(ElementType::F64), finish(ElementType::F32), isSmooth};
}

} // namespace

GeneratedLoop generateLoop(Random &random, int64_t maxElements) {
  return StepWriter(random, maxElements).write();
}

} // namespace kernelfuse::differential
