// kernel-verify-combiners: refuses a combiner whose result would depend on how it is regrouped.

#include "Evaluation.h"
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Passes.h"

#include "mlir/IR/Matchers.h"
#include "llvm/Support/Format.h"

#include <random>

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELVERIFYCOMBINERS
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::kernel {
namespace {

/// Many combiners are associative only on the states that occur. Each family of samples stands
/// for one such domain.
enum class Family {
  Signed,
  /// Counts and variances.
  Positive,
  /// Probabilities.
  Fractions,
  /// Positions and times.
  Rising,
  Falling,
  /// Flags, and the states of a machine.
  Bits,
  /// All parts of a state are equal, so that its matrices are symmetric and semidefinite.
  Uniform
};

using State = SmallVector<Number>;

class Check {
public:
  Check(Block &body, Evaluation evaluation, bool mustCommute);

  /// Says why the combiner fails, if it does so in every family.
  std::optional<std::string> findCounterexample();

private:
  enum class Outcome { Equal, Different, Undefined };

  SmallVector<Family> listFamilies() const;
  Number draw(Family family, Type type, int position);
  State drawState(Family family, int position);
  State combine(const State &earlier, const State &later);
  Outcome compare(const State &one, const State &other) const;
  /// Gives the first counterexample to `found`.
  Outcome sample(Family family, std::optional<std::string> &found);
  std::string describe(const State &state) const;

  Evaluation evaluation;
  bool mustCommute;
  SmallVector<Type> types;
  State scalars;
  /// Only constants are rounded, as 1/3 is. This covers that, for the narrowest of their types.
  double tolerance = 1e-7;
  std::mt19937 random{1}; // NOLINT(bugprone-random-generator-seed): compiling must be repeatable.
};

} // namespace

Check::Check(Block &body, Evaluation evaluation, bool mustCommute)
    : evaluation(std::move(evaluation)), mustCommute(mustCommute),
      types(body.back().getOperandTypes()) {
  for (Operation *op : this->evaluation.operations)
    for (Value operand : op->getOperands())
      if (auto type = dyn_cast<FloatType>(operand.getType());
          type && !type.isF64() && matchPattern(operand, m_Constant()))
        tolerance = std::max(tolerance, type.isF32() ? 2e-6 : 4e-3);
}

/// The narrow families are tried only where they could be meant, as much passes in them by chance.
SmallVector<Family> Check::listFamilies() const {
  auto has = [&](auto test) { return llvm::any_of(evaluation.operations, test); };
  bool looksUp = has([](Operation *op) {
    using enum arith::CmpIPredicate;
    auto compare = dyn_cast<arith::CmpIOp>(op);
    return (compare && llvm::is_contained({eq, ne}, compare.getPredicate())) ||
           (isa<arith::ShRUIOp, arith::ShRSIOp>(op) &&
            !matchPattern(op->getOperand(1), m_Constant()));
  });
  SmallVector<Family> families{Family::Signed, Family::Positive, Family::Fractions, Family::Rising,
                               Family::Falling};
  if (types.size() > 1 || looksUp)
    families.push_back(Family::Bits);
  if (types.size() > 1 && (looksUp || has(llvm::IsaPred<arith::DivFOp, arith::CmpFOp>)))
    families.push_back(Family::Uniform);
  return families;
}

Number Check::draw(Family family, Type type, int position) {
  auto upTo = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
  if (type.isInteger(1))
    return {1 - upTo(2)};
  int64_t scale = isa<FloatType>(type) ? 100 : 10, value = 0;
  if (family == Family::Signed)
    value = upTo(8 * scale) - (4 * scale);
  else if (family == Family::Fractions)
    value = upTo(scale - 1);
  else if (family == Family::Rising || family == Family::Falling)
    value = ((family == Family::Rising ? position : 2 - position) * scale) + upTo(scale);
  else if (family == Family::Bits)
    value = (upTo(2) - 1) * (isa<FloatType>(type) ? scale : 1);
  else
    value = upTo(4 * scale);
  return {value, static_cast<double>(value) / static_cast<double>(scale)};
}

State Check::drawState(Family family, int position) {
  State state;
  for (auto [number, type] : llvm::enumerate(types)) {
    size_t first = llvm::find(types, type) - types.begin();
    Number part =
        family == Family::Uniform && first < number ? state[first] : draw(family, type, position);
    state.push_back(part);
  }
  return state;
}

State Check::combine(const State &earlier, const State &later) {
  return evaluation.run(llvm::to_vector<16>(llvm::concat<const Number>(earlier, later, scalars)));
}

Check::Outcome Check::compare(const State &one, const State &other) const {
  Outcome outcome = Outcome::Equal;
  for (auto [type, x, y] : llvm::zip(types, one, other)) {
    if (!isa<FloatType>(type)) {
      if (x.integer != y.integer)
        return Outcome::Different;
    } else if (!std::isfinite(x.real) || !std::isfinite(y.real)) {
      if (x.real != y.real)
        outcome = Outcome::Undefined;
    } else if (std::abs(x.real - y.real) >
               tolerance * std::max({1.0, std::abs(x.real), std::abs(y.real)})) {
      return Outcome::Different;
    }
  }
  return outcome;
}

std::string Check::describe(const State &state) const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::interleaveComma(llvm::zip(types, state), stream, [&](auto part) {
    auto [type, number] = part;
    if (isa<FloatType>(type))
      stream << llvm::format("%.7g", number.real);
    else
      stream << (type.isInteger(1) ? -number.integer : number.integer);
  });
  return state.size() > 1 ? "(" + text + ")" : text;
}

Check::Outcome Check::sample(Family family, std::optional<std::string> &found) {
  scalars.clear();
  for (Value value : evaluation.outside)
    scalars.push_back(draw(Family::Positive, value.getType(), 0));
  State a = drawState(family, 0), b = drawState(family, 1), c = drawState(family, 2);
  State first = combine(a, b), left = combine(first, c), right = combine(a, combine(b, c));
  Outcome outcome = compare(left, right);
  if (outcome == Outcome::Different && !found)
    found = "is not associative, so regrouping it would change the result: for a = " + describe(a) +
            ", b = " + describe(b) + " and c = " + describe(c) +
            ", f(f(a, b), c) = " + describe(left) + " but f(a, f(b, c)) = " + describe(right) +
            "; combine whole steps, as the pair (p, q) does for h = p * h + q";
  if (outcome == Outcome::Different || !mustCommute)
    return outcome;
  State swapped = combine(b, a);
  if (compare(first, swapped) != Outcome::Different)
    return outcome;
  if (!found)
    found = "does not commute, as it must over several axes: for a = " + describe(a) +
            " and b = " + describe(b) + ", f(a, b) = " + describe(first) +
            " but f(b, a) = " + describe(swapped) + "; reduce one axis at a time";
  return Outcome::Different;
}

std::optional<std::string> Check::findCounterexample() {
  // A long body gets fewer samples, which bounds the time.
  size_t samples = std::clamp<size_t>(4096 / (evaluation.getSize() + types.size()), 4, 128);
  std::optional<std::string> found;
  for (Family family : listFamilies()) {
    bool holds = false;
    for (size_t number = 0; number < samples; ++number) {
      Outcome outcome = sample(family, found);
      holds = outcome == Outcome::Equal || (holds && outcome == Outcome::Undefined);
      if (outcome == Outcome::Different)
        break;
    }
    if (holds)
      return std::nullopt;
  }
  return found;
}

static bool mustCommute(ScanOp) { return false; }

static bool mustCommute(ReduceOp reduce) {
  SmallVector<int64_t> shape = *getBroadcastShape(reduce.getInputs().getTypes());
  return llvm::count_if(reduce.getAxes(), [&](int64_t axis) { return shape[axis] != 1; }) > 1;
}

template <typename Op>
static LogicalResult verifyCombiners(func::FuncOp function, const SymbolTable &symbols) {
  SmallVector<Op> ops;
  function.walk([&](Op op) { ops.push_back(op); });
  for (Op op : ops) {
    if (op.getAssociative() || op.getBody().empty())
      continue;
    Block &body = op.getBody().front();
    std::optional<Evaluation> evaluation = Evaluation::create(body, symbols);
    if (!evaluation)
      continue;
    if (auto cause = Check(body, std::move(*evaluation), mustCommute(op)).findCounterexample())
      return emitError(op.getLoc())
             << "this combiner " << *cause << ", or, if no such values occur, promise that with "
             << "'associative' (in Python, associative=True)";
  }
  return success();
}

namespace {
struct VerifyCombiners : impl::KernelVerifyCombinersBase<VerifyCombiners> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    SetVector<func::FuncOp> reached(llvm::from_range, getPrograms(getOperation()));
    for (size_t i = 0; i < reached.size(); ++i) {
      func::FuncOp function = reached[i];
      if (failed(verifyCombiners<ScanOp>(function, symbols)) ||
          failed(verifyCombiners<ReduceOp>(function, symbols)))
        return signalPassFailure();
      function.walk([&](func::CallOp call) {
        reached.insert(symbols.lookup<func::FuncOp>(call.getCallee()));
      });
    }
    markAllAnalysesPreserved();
  }
};
} // namespace

} // namespace kernelfuse::kernel
