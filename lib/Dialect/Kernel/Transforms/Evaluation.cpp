// Runs a scalar body on sample values. Upstream's folders would intern an attribute for each
// result, and round it to its type.

#include "Evaluation.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;

namespace kernelfuse::kernel {

using Step = Evaluation::Step;

static constexpr size_t maxSteps = 20000;
static constexpr int maxDepth = 64;

static uint64_t toUnsigned(Number x, unsigned bits) {
  return x.integer & llvm::maskTrailingOnes<uint64_t>(bits);
}

static APInt toInteger(Number x, unsigned bits) { return {bits, toUnsigned(x, bits)}; }

static uint64_t truncateToInteger(double x) {
  return std::abs(x) < 0x1p63 ? static_cast<int64_t>(x) : 0;
}

/// Gives 0 where the result is unspecified.
template <APInt::Rounding Rounding, bool IsSigned>
static uint64_t divide(const Step &step, Number x, Number y) {
  auto rounded = IsSigned ? llvm::APIntOps::RoundingSDiv : llvm::APIntOps::RoundingUDiv;
  return y.integer == 0
             ? 0
             : rounded(toInteger(x, step.bits), toInteger(y, step.bits), Rounding).getZExtValue();
}

// In a rule, a, b and c are floats, i and j are signed integers, and u and v are unsigned ones.
#define KERNELFUSE_RULE(name, result)                                                              \
  {name, [](const Step &step, Number x, Number y, Number z) -> Number {                            \
     [[maybe_unused]] double a = x.real, b = y.real, c = z.real;                                   \
     [[maybe_unused]] int64_t i = x.integer, j = y.integer;                                        \
     [[maybe_unused]] uint64_t u = toUnsigned(x, step.operandBits),                                \
                               v = toUnsigned(y, step.operandBits);                                \
     return result;                                                                                \
   }}
#define KERNELFUSE_REAL(name, value) KERNELFUSE_RULE(name, (Number{0, value}))
#define KERNELFUSE_INTEGER(name, value)                                                            \
  KERNELFUSE_RULE(name, Number{llvm::SignExtend64(value, step.bits)})
#define KERNELFUSE_MATH(name) KERNELFUSE_REAL("math." #name, std::name(a))

static Evaluation::Rule findRule(StringRef name) {
  using enum APInt::Rounding;
  static const llvm::StringMap<Evaluation::Rule> rules{
      KERNELFUSE_RULE("arith.select", i ? y : z), KERNELFUSE_REAL("arith.addf", a + b),
      KERNELFUSE_REAL("arith.subf", a - b), KERNELFUSE_REAL("arith.mulf", (a * b)),
      KERNELFUSE_REAL("arith.divf", a / b), KERNELFUSE_REAL("arith.remf", std::fmod(a, b)),
      KERNELFUSE_REAL("arith.negf", -a),
      KERNELFUSE_REAL("arith.maximumf", std::isunordered(a, b) ? a + b : std::max(a, b)),
      KERNELFUSE_REAL("arith.minimumf", std::isunordered(a, b) ? a + b : std::min(a, b)),
      KERNELFUSE_REAL("arith.maxnumf", std::fmax(a, b)),
      KERNELFUSE_REAL("arith.minnumf", std::fmin(a, b)), KERNELFUSE_REAL("arith.extf", a),
      KERNELFUSE_REAL("arith.truncf", a), KERNELFUSE_REAL("arith.sitofp", static_cast<double>(i)),
      KERNELFUSE_REAL("arith.uitofp", static_cast<double>(u)),
      KERNELFUSE_REAL("math.absf", std::abs(a)), KERNELFUSE_REAL("math.atan2", std::atan2(a, b)),
      KERNELFUSE_REAL("math.clampf", std::fmin(std::fmax(a, b), c)),
      KERNELFUSE_REAL("math.copysign", std::copysign(a, b)),
      KERNELFUSE_REAL("math.fma", (a * b) + c),
      KERNELFUSE_REAL("math.fpowi", std::pow(a, static_cast<double>(static_cast<int32_t>(j)))),
      KERNELFUSE_REAL("math.powf", std::pow(a, b)),
      KERNELFUSE_REAL("math.roundeven", std::nearbyint(a)),
      KERNELFUSE_REAL("math.rsqrt", 1 / std::sqrt(a)),
      // clang-format off
      KERNELFUSE_MATH(acos), KERNELFUSE_MATH(acosh), KERNELFUSE_MATH(asin), KERNELFUSE_MATH(asinh),
      KERNELFUSE_MATH(atan), KERNELFUSE_MATH(atanh), KERNELFUSE_MATH(cbrt), KERNELFUSE_MATH(ceil),
      KERNELFUSE_MATH(cos), KERNELFUSE_MATH(cosh), KERNELFUSE_MATH(erf), KERNELFUSE_MATH(erfc),
      KERNELFUSE_MATH(exp), KERNELFUSE_MATH(exp2), KERNELFUSE_MATH(expm1), KERNELFUSE_MATH(floor),
      KERNELFUSE_MATH(log), KERNELFUSE_MATH(log10), KERNELFUSE_MATH(log1p), KERNELFUSE_MATH(log2),
      KERNELFUSE_MATH(round), KERNELFUSE_MATH(sin), KERNELFUSE_MATH(sinh), KERNELFUSE_MATH(sqrt),
      KERNELFUSE_MATH(tan), KERNELFUSE_MATH(tanh), KERNELFUSE_MATH(trunc),
      // clang-format on
      KERNELFUSE_INTEGER("math.isfinite", std::isfinite(a)),
      KERNELFUSE_INTEGER("math.isinf", std::isinf(a)),
      KERNELFUSE_INTEGER("math.isnan", std::isnan(a)),
      KERNELFUSE_INTEGER("math.absi", i < 0 ? -u : u),
      KERNELFUSE_INTEGER("math.ctlz", toInteger(x, step.bits).countl_zero()),
      KERNELFUSE_INTEGER("math.cttz", toInteger(x, step.bits).countr_zero()),
      KERNELFUSE_INTEGER("math.ctpop", llvm::popcount(u)), KERNELFUSE_INTEGER("arith.addi", u + v),
      KERNELFUSE_INTEGER("arith.subi", u - v), KERNELFUSE_INTEGER("arith.muli", (u * v)),
      KERNELFUSE_INTEGER("arith.andi", (u & v)), KERNELFUSE_INTEGER("arith.ori", u | v),
      KERNELFUSE_INTEGER("arith.xori", u ^ v), KERNELFUSE_INTEGER("arith.maxsi", std::max(i, j)),
      KERNELFUSE_INTEGER("arith.minsi", std::min(i, j)),
      KERNELFUSE_INTEGER("arith.maxui", std::max(u, v)),
      KERNELFUSE_INTEGER("arith.minui", std::min(u, v)),
      KERNELFUSE_INTEGER("arith.shli", u << v % step.bits),
      KERNELFUSE_INTEGER("arith.shrui", u >> v % step.bits),
      KERNELFUSE_INTEGER("arith.shrsi", i >> v % step.bits),
      KERNELFUSE_INTEGER("arith.divsi", (divide<TOWARD_ZERO, true>(step, x, y))),
      KERNELFUSE_INTEGER("arith.floordivsi", (divide<DOWN, true>(step, x, y))),
      KERNELFUSE_INTEGER("arith.ceildivsi", (divide<UP, true>(step, x, y))),
      KERNELFUSE_INTEGER("arith.divui", (divide<DOWN, false>(step, x, y))),
      KERNELFUSE_INTEGER("arith.ceildivui", (divide<UP, false>(step, x, y))),
      KERNELFUSE_INTEGER("arith.remsi", j == 0 || j == -1 ? 0 : i % j),
      KERNELFUSE_INTEGER("arith.remui", v == 0 ? 0 : u % v), KERNELFUSE_INTEGER("arith.extsi", i),
      KERNELFUSE_INTEGER("arith.extui", u), KERNELFUSE_INTEGER("arith.trunci", i),
      KERNELFUSE_INTEGER("arith.index_cast", i), KERNELFUSE_INTEGER("arith.index_castui", u),
      KERNELFUSE_INTEGER("arith.fptosi", truncateToInteger(a)),
      KERNELFUSE_INTEGER("arith.fptoui", truncateToInteger(a)),
      KERNELFUSE_INTEGER("arith.cmpi",
                         arith::applyCmpPredicate(static_cast<arith::CmpIPredicate>(step.predicate),
                                                  toInteger(x, step.operandBits),
                                                  toInteger(y, step.operandBits))),
      KERNELFUSE_INTEGER("arith.cmpf",
                         arith::applyCmpPredicate(static_cast<arith::CmpFPredicate>(step.predicate),
                                                  APFloat(a), APFloat(b)))};
  return rules.lookup(name);
}

static unsigned getBits(Type type) {
  return isa<IntegerType>(type) ? type.getIntOrFloatBitWidth() : 64;
}

uint32_t Evaluation::addValue(Number value) {
  values.push_back(value);
  return values.size() - 1;
}

uint32_t Evaluation::find(Value value, Places &places, int depth) {
  if (auto known = places.find(value); known != places.end())
    return known->second;
  APInt integer;
  APFloat real(0.0);
  if (matchPattern(value, m_ConstantInt(&integer)))
    return places[value] = addValue({integer.getSExtValue()});
  if (matchPattern(value, m_ConstantFloat(&real)))
    return places[value] = addValue({0, real.convertToDouble()});
  // Scalars from outside may be related, as k and 1 / k are.
  if (Operation *op = value.getDefiningOp(); op && depth < maxDepth &&
                                             findRule(op->getName().getStringRef()) &&
                                             addOp(op, places, depth + 1))
    return places[value];
  outside.push_back(value);
  return places[value] = inputPlaces.emplace_back(addValue());
}

bool Evaluation::addOp(Operation *op, Places &places, int depth) {
  if (operations.size() > maxSteps || depth > maxDepth ||
      !llvm::all_of(op->getResultTypes(), [](Type type) {
        return type.isIndex() || (type.isIntOrFloat() && type.getIntOrFloatBitWidth() <= 64);
      }))
    return false;
  operations.push_back(op);
  if (isa<arith::ConstantOp>(op))
    return true;
  auto operands = llvm::map_to_vector(op->getOperands(),
                                      [&](Value value) { return find(value, places, depth); });
  SmallVector<uint32_t> results;
  if (auto call = dyn_cast<func::CallOp>(op)) {
    auto callee = symbols->lookup<func::FuncOp>(call.getCallee());
    if (!callee || !callee.getBody().hasOneBlock())
      return false;
    Places own;
    own.insert_range(llvm::map_range(llvm::zip(callee.getArguments(), operands), [](auto pair) {
      return std::pair<Value, uint32_t>(std::get<0>(pair), std::get<1>(pair));
    }));
    if (!addBlock(callee.front(), own, depth + 1, results))
      return false;
  } else if (auto branch = dyn_cast<scf::IfOp>(op); branch && op->getNumResults() > 0) {
    // No rule traps, so both sides may run.
    SmallVector<uint32_t> then, otherwise;
    if (!addBlock(*branch.thenBlock(), places, depth + 1, then) ||
        !addBlock(*branch.elseBlock(), places, depth + 1, otherwise))
      return false;
    for (auto [one, other] : llvm::zip(then, otherwise))
      steps.push_back({findRule("arith.select"),
                       {operands[0], one, other},
                       results.emplace_back(addValue()),
                       1,
                       64});
  } else if (Rule rule = findRule(op->getName().getStringRef())) {
    auto predicate = op->getAttrOfType<IntegerAttr>("predicate");
    operands.resize(3);
    steps.push_back({rule,
                     {operands[0], operands[1], operands[2]},
                     results.emplace_back(addValue()),
                     getBits(op->getOperand(0).getType()),
                     getBits(op->getResult(0).getType()),
                     predicate ? predicate.getValue().getZExtValue() : 0});
  } else {
    return false;
  }
  for (auto [result, place] : llvm::zip(op->getResults(), results))
    places[result] = place;
  return true;
}

bool Evaluation::addBlock(Block &block, Places &places, int depth, SmallVector<uint32_t> &yielded) {
  for (Operation &op : block.without_terminator())
    if (!addOp(&op, places, depth))
      return false;
  for (Value value : block.back().getOperands())
    yielded.push_back(find(value, places, depth));
  return true;
}

std::optional<Evaluation> Evaluation::create(Block &body, const SymbolTable &symbols) {
  Evaluation made;
  made.symbols = &symbols;
  Places places;
  for (Value argument : body.getArguments())
    places[argument] = made.inputPlaces.emplace_back(made.addValue());
  if (!made.addBlock(body, places, 0, made.resultPlaces))
    return std::nullopt;
  return made;
}

SmallVector<Number> Evaluation::run(ArrayRef<Number> inputs) {
  for (auto [place, input] : llvm::zip_equal(inputPlaces, inputs))
    values[place] = input;
  for (const Step &step : steps)
    values[step.result] = step.rule(step, values[step.operands[0]], values[step.operands[1]],
                                    values[step.operands[2]]);
  return llvm::map_to_vector(resultPlaces, [&](uint32_t place) { return values[place]; });
}

} // namespace kernelfuse::kernel
