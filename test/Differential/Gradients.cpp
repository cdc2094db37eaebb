// Checks a random program's derivatives: tangents against central differences, gradients against
// tangents, the split form against the whole, and a device against the reference.

#include "Trial.h"

#include "llvm/ADT/STLExtras.h"

#include <span>

namespace kernelfuse::differential {

/// Each is relative to the largest value that is compared, or to 1.
static constexpr double differenceTolerance = 1e-6, roundingTolerance = 1e-9,
                        narrowTolerance = 1e-4;

static std::span<double> getReals(const Operand &x) {
  return {static_cast<double *>(x.view.data),
          static_cast<size_t>(isFloat(x.view.type) ? *countElements(x.view.shape) : 0)};
}

static Operands join(Operands first, const Operands &second) {
  llvm::append_range(first, second);
  return first;
}

static Result<Operand> draw(Random &random, ElementType type, const Shape &shape, bool isScalar) {
  KERNELFUSE_LET(tensor, allocateOnHost(type, shape));
  Operand x{std::move(tensor), isScalar};
  for (uint8_t &byte :
       std::span(static_cast<uint8_t *>(x.view.data), *countElements(shape) * getByteSize(type)))
    byte = type == ElementType::I1 ? random.oneIn(3) : random.bits();
  for (double &value : getReals(x))
    value = random.real();
  return x;
}

/// One for each float.
static Result<Operands> drawDirections(Random &random, const Operands &like) {
  Operands directions;
  for (const Operand &x : like)
    if (isFloat(x.view.type)) {
      KERNELFUSE_LET(direction, draw(random, x.view.type, x.view.shape, x.isScalar));
      directions.push_back(std::move(direction));
    }
  return directions;
}

/// All the reals, end to end.
static std::vector<double> flatten(const Operands &operands) {
  std::vector<double> all;
  for (const Operand &x : operands)
    llvm::append_range(all, getReals(x));
  return all;
}

static Result<std::vector<double>> evaluateAt(const kf::Program &program, Operands arguments,
                                              const Operands &tangents, double step) {
  const Operand *tangent = tangents.data();
  for (Operand &x : arguments)
    if (isFloat(x.view.type)) {
      KERNELFUSE_LET(tensor, allocateOnHost(x.view.type, x.view.shape));
      Operand moved{std::move(tensor)};
      for (auto [to, from, by] :
           llvm::zip_equal(getReals(moved), getReals(x), getReals(*tangent++)))
        to = from + step * by;
      x = moved;
    }
  KERNELFUSE_LET(results, evaluate(program, toDLPack(arguments)));
  return flatten(results);
}

static double findScale(const std::vector<double> &values) {
  double largest = 1;
  for (double value : values)
    largest = std::max(largest, std::abs(value));
  return largest;
}

/// A long step may cross a kink, and a short one drowns in rounding. So each element must agree at
/// one of several.
static Status checkDifferences(const kf::Program &program, const Operands &arguments,
                               const Operands &tangents, const std::vector<double> &derived) {
  std::vector<double> errors(derived.size(), INFINITY);
  double allowed = differenceTolerance * findScale(derived);
  auto isClose = [&](double error) { return error <= allowed; };
  for (double step :
       {1e-6, 1e-7, 1e-5, 1e-8, 1e-4, 1e-9, 1e-3, 3e-7, 3e-8, 3e-9, 3e-6, 3e-10, 1e-10, 1e-11}) {
    KERNELFUSE_LET(above, evaluateAt(program, arguments, tangents, step));
    KERNELFUSE_LET(below, evaluateAt(program, arguments, tangents, -step));
    for (auto [error, high, low, slope] : llvm::zip_equal(errors, above, below, derived))
      // Of a huge value, even a long step changes only the last digits.
      error = std::fmin(error, std::abs((high - low) / (2 * step) - slope) -
                                   (step >= 1e-6 ? 1e-14 * std::abs(high) / step : 0));
    if (llvm::all_of(errors, isClose))
      return {};
  }
  size_t worst = std::ranges::max_element(errors) - errors.begin();
  return invalidInput("tangent ", worst, " is ", derived[worst], ", and off by ", errors[worst],
                      " from the nearest difference");
}

/// <dy, J dx> = <Jt dy, dx>
static Status checkTransposed(const Operands &cotangents, const Operands &pushed,
                              const Operands &pulled, const Operands &tangents) {
  double size = 1;
  auto multiply = [&](const Operands &left, const Operands &right) {
    double sum = 0;
    std::vector<double> lefts = flatten(left), rights = flatten(right);
    for (auto [a, b] : llvm::zip_equal(lefts, rights)) {
      sum += a * b;
      size += std::abs(a * b);
    }
    return sum;
  };
  double forward = multiply(cotangents, pushed), reverse = multiply(pulled, tangents);
  if (!(std::abs(forward - reverse) <= roundingTolerance * size))
    return invalidInput("the dot product is ", forward, " in forward mode and ", reverse,
                        " in reverse");
  return {};
}

static kf::Program derive(const GeneratedProgram &generated, KfGradient gradient) {
  kf::Device reference(KfDeviceReference);
  return kf::Program::compile(
      generated.text,
      {.size = sizeof(KfCompileOptions), .device = reference.get(), .gradient = gradient},
      "random.mlir");
}

Result<Trial::Derivations> Trial::checkDerivatives(const GeneratedProgram &generated) {
  description = generated.text;
  Operands arguments;
  for (const Value &argument : generated.arguments) {
    KERNELFUSE_LET(drawn, draw(random, argument.element, argument.shape, argument.isScalar));
    arguments.push_back(std::move(drawn));
  }
  kf::Program program = derive(generated, KfGradientNone);
  KERNELFUSE_LET(results, evaluate(program, toDLPack(arguments)));
  KERNELFUSE_LET(tangents, drawDirections(random, arguments));
  KERNELFUSE_LET(cotangents, drawDirections(random, results));
  KERNELFUSE_LET(kept, evaluate(derive(generated, KfGradientPrimal), toDLPack(arguments)));
  Derivations operands{arguments, join(arguments, cotangents), join(arguments, tangents), arguments,
                       join(join(arguments, kept), cotangents)};
  auto run = [&](KfGradient gradient) {
    return evaluate(derive(generated, gradient), toDLPack(operands[gradient]));
  };

  KERNELFUSE_LET(pushed, run(KfGradientForward));
  KERNELFUSE_TRY(checkDifferences(program, arguments, tangents, flatten(pushed)));
  for (KfGradient gradient : {KfGradientReverse, KfGradientBackward}) {
    KERNELFUSE_LET(pulled, run(gradient));
    KERNELFUSE_TRY(checkTransposed(cotangents, pushed, pulled, tangents));
  }
  return operands;
}

KfGradient Trial::chooseGradient() {
  KfGradient chosen =
      random.among({KfGradientReverse, KfGradientReverse, KfGradientForward, KfGradientBackward});
  description += concatenate(
      "// --gradient=", std::array{"", "reverse", "forward", "primal", "backward"}[chosen], "\n");
  return chosen;
}

Status Trial::runGradient() {
  GeneratedProgram generated = generateProgram(random, settings.maxElements, Arithmetic::Real);
  KERNELFUSE_LET(operands, checkDerivatives(generated));
  KfGradient chosen = chooseGradient();
  kf::Program program = compile(generated, chosen);
  return compare(program, program, operands[chosen], roundingTolerance);
}

/// In either precision, the device must give what the reference's loop does in f64.
Status Trial::runLoop() {
  GeneratedLoop loop = generateLoop(random, settings.maxElements);
  KERNELFUSE_LET(operands, checkDerivatives(loop.wide));
  bool isNarrow = random.oneIn(2);
  chunk = random.among({0, 0, 0, 4, 32});
  auto check = [&](KfGradient gradient, bool narrows) {
    const GeneratedProgram &own = narrows ? loop.narrow : loop.wide;
    description += narrows ? "// In f32.\n" : "";
    return compare(compile(own, gradient), derive(loop.wide, gradient), operands[gradient],
                   narrows ? narrowTolerance : roundingTolerance);
  };
  KERNELFUSE_TRY(check(KfGradientNone, isNarrow));
  // What the primal program keeps has its type.
  KfGradient chosen = chooseGradient();
  return check(chosen, isNarrow && loop.isSmooth && chosen != KfGradientBackward);
}

} // namespace kernelfuse::differential
