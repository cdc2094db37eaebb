// Steps that take one state h to (a h + b) / (c h + d). A summary is b, d, a and c, up to a factor.

#include "Forms.h"
#include "Semiring.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelfuse::plan {
namespace {

/// A constant, and the state's coefficient.
using Line = std::array<Number, 2>;
struct Fraction {
  Line above, below;
};

class Ratio final : public Form {
public:
  Ratio(Semiring ring, Fraction step) : ring(ring), step(std::move(step)) {}

  StringRef getName() const override { return "a ratio of affine forms"; }
  size_t countOutcome() const override { return 2; }
  Values getIdentity(Emitter &e) const override {
    return pack(e, {{Number(), ring.getOne(e)}, {ring.getOne(e), Number()}});
  }
  Values getConstant(Emitter &e, ValueRange states) const override {
    return pack(e, {{Number(), ring.widen(e, states.front())}, {Number(), ring.getOne(e)}});
  }
  Values combine(Emitter &e, ValueRange earlier, ValueRange later) const override {
    return compose(e, unpack(earlier), unpack(later));
  }
  Values advance(Emitter &e, ValueRange summary) const override {
    return compose(e, unpack(summary), step);
  }
  Values getStates(Emitter &e, ValueRange outcome) const override {
    return {ring.narrow(e, divide(e, outcome))};
  }

  Int leads(Emitter &e, ValueRange before, ValueRange chunk, ValueRange after) const override {
    Values reached =
        compose(e, {{Number(), Number{before[0]}}, {Number(), Number{before[1]}}}, unpack(chunk));
    Number to = divide(e, after);
    return ring.agree(e, divide(e, ValueRange(reached).take_back(2)), to, {divide(e, before), to});
  }

private:
  static Number divide(Emitter &e, ValueRange outcome) {
    return {arith::DivFOp::create(e, outcome[0], outcome[1])};
  }
  static Fraction unpack(ValueRange x) {
    return {{Number{x[0]}, Number{x[2]}}, {Number{x[1]}, Number{x[3]}}};
  }
  Values pack(Emitter &e, const Fraction &own) const {
    return llvm::map_to_vector(
        std::array{own.above[0], own.below[0], own.above[1], own.below[1]},
        [&](const Number &number) { return (number.empty() ? ring.getZero(e) : number).front(); });
  }

  /// A power of two brings the largest near 1, so that long products stay in range.
  Values compose(Emitter &e, const Fraction &earlier, const Fraction &later) const {
    auto substitute = [&](const Line &line) {
      Line made;
      for (size_t j : {0, 1})
        made[j] = ring.add(e, ring.multiply(e, line[1], earlier.above[j]),
                           ring.multiply(e, line[0], earlier.below[j]));
      return made;
    };
    Values product = pack(e, {substitute(later.above), substitute(later.below)});
    constexpr int64_t exponentBits = int64_t{0x7ff} << 52, twiceTheBias = int64_t{0x7fe} << 52;
    Int largest = e.i64(0);
    for (Value value : product)
      largest = (e.toBits(value) & exponentBits).max(largest);
    Value scale = e.fromBits(e.i64(twiceTheBias) - largest, e.getF64Type());
    return llvm::map_to_vector(
        product, [&](Value value) -> Value { return arith::MulFOp::create(e, value, scale); });
  }

  Semiring ring;
  Fraction step;
};

class Fractions {
public:
  Fractions(Emitter &e, Semiring ring) : e(e), ring(ring) {}

  using Found = std::optional<Fraction>;
  Found get(Value value) const {
    return terms.contains(value)
               ? terms.at(value)
               : Fraction{{ring.widen(e, value), Number()}, {ring.getOne(e), Number()}};
  }

  Found follow(Operation *op) const {
    OperandRange x = op->getOperands();
    if (isa<arith::ExtFOp, arith::TruncFOp>(op))
      return get(x[0]);
    if (isa<arith::AddFOp, arith::SubFOp>(op))
      return add(get(x[0]), isa<arith::SubFOp>(op) ? negate(get(x[1])) : get(x[1]));
    if (isa<arith::NegFOp>(op))
      return negate(get(x[0]));
    if (isa<arith::MulFOp, arith::DivFOp>(op))
      return multiply(get(x[0]), isa<arith::DivFOp>(op) ? invert(get(x[1])) : get(x[1]));
    if (isa<math::FmaOp>(op))
      return add(multiply(get(x[0]), get(x[1])), get(x[2]));
    return isa<arith::SelectOp>(op) && !terms.contains(x[0]) ? select(x[0], get(x[1]), get(x[2]))
                                                             : std::nullopt;
  }

  TermMap<Fraction> terms;

private:
  /// A coefficient that cancels keeps the degree down, as in 1 - p / (p + r).
  Line add(const Line &one, const Line &other) const {
    Line sum;
    for (size_t j : {0, 1}) {
      sum[j] = ring.add(e, one[j], other[j]);
      if (!sum[j].empty() && matchPattern(sum[j].front(), m_AnyZeroFloat()))
        sum[j].clear();
    }
    return sum;
  }
  std::optional<Line> multiply(const Line &one, const Line &other) const {
    if (!one[1].empty() && !other[1].empty())
      return std::nullopt;
    return Line{ring.multiply(e, one[0], other[0]), ring.add(e, ring.multiply(e, one[0], other[1]),
                                                             ring.multiply(e, one[1], other[0]))};
  }

  Found add(const Found &one, const Found &other) const {
    if (!one || !other)
      return std::nullopt;
    if (one->below == other->below)
      return Fraction{add(one->above, other->above), one->below};
    std::optional<Line> left = multiply(one->above, other->below),
                        right = multiply(other->above, one->below),
                        below = multiply(one->below, other->below);
    return left && right && below ? Found({add(*left, *right), *below}) : std::nullopt;
  }
  Found multiply(const Found &one, const Found &other) const {
    if (!one || !other)
      return std::nullopt;
    std::optional<Line> above = multiply(one->above, other->above),
                        below = multiply(one->below, other->below);
    return above && below ? Found({*above, *below}) : std::nullopt;
  }
  Found negate(Found found) const {
    if (found)
      for (Number &number : found->above)
        number = ring.negate(e, number);
    return found;
  }
  static Found invert(const Found &found) {
    return found ? Found({found->below, found->above}) : std::nullopt;
  }
  Found select(Value condition, Found then, const Found &otherwise) const {
    if (!then || !otherwise)
      return std::nullopt;
    for (size_t j : {0, 1}) {
      then->above[j] = ring.select(e, condition, then->above[j], otherwise->above[j]);
      then->below[j] = ring.select(e, condition, then->below[j], otherwise->below[j]);
    }
    return then;
  }

  Emitter &e;
  Semiring ring;
};
} // namespace

std::unique_ptr<Form> deriveRatio(Emitter &e, const Loop &loop, ArrayRef<CarryOp> states) {
  CarryOp state = states.front();
  // For f64 there is no more precise type to divide in.
  if (states.size() > 1 || !isa<FloatType>(state.getType()) || state.getType().isF64())
    return nullptr;
  Semiring ring{Semiring::Floats, state.getType()};
  Fractions fractions(e, ring);
  fractions.terms[state] = Fraction{{Number(), ring.getOne(e)}, {ring.getOne(e), Number()}};
  followStates<Fraction>(loop, fractions.terms,
                         [&](Operation *op) { return fractions.follow(op); });
  std::optional<Fraction> step = fractions.get(loop.getNext(state));
  return step ? std::make_unique<Ratio>(ring, *step) : nullptr;
}

} // namespace kernelfuse::plan
