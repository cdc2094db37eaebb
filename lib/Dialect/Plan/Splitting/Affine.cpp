// Steps that are affine in their states, over some semiring. A summary is a sparse matrix, and then
// a vector.

#include "Forms.h"
#include "Semiring.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace kernelfuse::plan {
namespace {

/// The coefficient of each state, and then the constant.
using Terms = SmallVector<Number>;
using Matrix = SmallVector<Terms, 0>;

class Affine final : public Form {
public:
  Affine(Semiring ring, Matrix own) : ring(ring), size(own.size()), step(std::move(own)) {
    SmallVector<llvm::SmallBitVector> reach(size, llvm::SmallBitVector(size));
    for (size_t round = 0; round < size; ++round)
      for (size_t i = 0; i < size; ++i)
        for (size_t j = 0; j < size; ++j)
          if (i == j || !step[i][j].empty())
            reach[i].set(j) |= reach[j];
    for (size_t i = 0; i < size; ++i)
      for (size_t j : reach[i].set_bits())
        entries.emplace_back(i, j);
    for (size_t i = 0; i < size; ++i)
      entries.emplace_back(i, size);
  }

  StringRef getName() const override {
    constexpr std::array names{"affine",
                               "affine",
                               "affine",
                               "affine over (max, +)",
                               "affine over (min, +)",
                               "affine over (logaddexp, +)"};
    return names[ring.kind];
  }
  size_t countOutcome() const override { return size * ring.countValues(); }

  Values getIdentity(Emitter &e) const override {
    Matrix matrix = getZeros();
    for (size_t i = 0; i < size; ++i)
      matrix[i][i] = ring.getOne(e);
    return pack(e, matrix);
  }

  Values getConstant(Emitter &e, ValueRange states) const override {
    Matrix matrix = getZeros();
    for (auto [row, state] : llvm::zip_equal(matrix, states))
      row.back() = ring.widen(e, state);
    return pack(e, matrix);
  }

  Values combine(Emitter &e, ValueRange earlier, ValueRange later) const override {
    return pack(e, compose(e, unpack(earlier), unpack(later)));
  }
  Values advance(Emitter &e, ValueRange summary) const override {
    return pack(e, compose(e, unpack(summary), step));
  }

  Values getStates(Emitter &e, ValueRange outcome) const override {
    return llvm::map_to_vector(unpack(outcome),
                               [&](const Terms &row) { return ring.narrow(e, row.back()); });
  }

  Int leads(Emitter &e, ValueRange before, ValueRange chunk, ValueRange after) const override {
    Matrix from = unpack(before), own = unpack(chunk), to = unpack(after),
           reached = compose(e, from, own);
    Int all = e.boolean(true);
    for (size_t i = 0; i < size; ++i)
      all = ring.agree(e, reached[i].back(), to[i].back(),
                       {from[i].back(), own[i].back(), to[i].back()}) &
            all;
    return all;
  }

private:
  Matrix getZeros() const { return Matrix(size, Terms(size + 1)); }

  Values pack(Emitter &e, const Matrix &matrix) const {
    Values values;
    for (auto [i, j] : entries)
      llvm::append_range(values, matrix[i][j].empty() ? ring.getZero(e) : matrix[i][j]);
    return values;
  }

  /// Of a summary, or of an outcome.
  Matrix unpack(ValueRange values) const {
    Matrix matrix = getZeros();
    for (auto [i, j] : ArrayRef(entries).take_back(values.size() / ring.countValues())) {
      matrix[i][j] = Number(values.take_front(ring.countValues()));
      values = values.drop_front(ring.countValues());
    }
    return matrix;
  }

  Matrix compose(Emitter &e, const Matrix &earlier, const Matrix &later) const {
    Matrix matrix = getZeros();
    for (auto [i, j] : entries) {
      matrix[i][j] = j == size ? later[i][j] : Number();
      for (size_t k = 0; k < size; ++k)
        matrix[i][j] = ring.add(e, ring.multiply(e, later[i][k], earlier[k][j]), matrix[i][j]);
    }
    return matrix;
  }

  Semiring ring;
  size_t size;
  Matrix step;
  /// The places that can be other than zero, in the order of a summary.
  SmallVector<std::pair<size_t, size_t>> entries;
};

class Derivation {
public:
  Derivation(Emitter &e, Semiring ring, size_t size) : e(e), ring(ring), size(size) {}
  std::unique_ptr<Form> run(const Loop &loop, ArrayRef<CarryOp> states);

private:
  using Found = std::optional<Terms>;
  bool isFree(Value value) const { return !terms.contains(value); }
  Found get(Value value) const;
  Found add(const Found &one, const Found &other) const;
  Found scale(Found found, const Number &factor) const;
  Found negate(const Found &found) const { return scale(found, ring.negate(e, ring.getOne(e))); }
  Found multiply(Value one, Value other) const;
  Found followInRing(Operation *op) const;
  Found followInLogs(Operation *op) const;
  Found follow(Operation *op) const;

  Emitter &e;
  Semiring ring;
  size_t size;
  TermMap<Terms> terms;
};
} // namespace

Derivation::Found Derivation::get(Value value) const {
  if (!isFree(value))
    return terms.at(value);
  Terms constant(size + 1);
  constant.back() = ring.widen(e, value);
  return constant;
}

Derivation::Found Derivation::add(const Found &one, const Found &other) const {
  if (!one || !other)
    return std::nullopt;
  return llvm::map_to_vector(llvm::seq(size + 1),
                             [&](size_t j) { return ring.add(e, (*one)[j], (*other)[j]); });
}

Derivation::Found Derivation::scale(Found found, const Number &factor) const {
  if (found)
    for (Number &number : *found)
      number = ring.multiply(e, number, factor);
  return found;
}

Derivation::Found Derivation::multiply(Value one, Value other) const {
  if (isFree(one))
    std::swap(one, other);
  return isFree(other) ? scale(get(one), ring.widen(e, other)) : std::nullopt;
}

Derivation::Found Derivation::followInRing(Operation *op) const {
  OperandRange x = op->getOperands();
  if (isa<arith::AddFOp, arith::AddIOp>(op))
    return add(get(x[0]), get(x[1]));
  if (isa<arith::SubFOp, arith::SubIOp>(op))
    return add(get(x[0]), negate(get(x[1])));
  if (isa<arith::NegFOp>(op))
    return negate(get(x[0]));
  if (isa<arith::MulFOp, arith::MulIOp>(op))
    return multiply(x[0], x[1]);
  if (isa<math::FmaOp>(op))
    return add(multiply(x[0], x[1]), get(x[2]));
  return isa<arith::DivFOp>(op) && isFree(x[1]) ? scale(get(x[0]), ring.invert(e, x[1]))
                                                : std::nullopt;
}

Derivation::Found Derivation::followInLogs(Operation *op) const {
  OperandRange x = op->getOperands();
  if (auto operands = matchSum(op->getResult(0), ring.kind))
    return add(get(operands->first), get(operands->second));
  if (isa<arith::AddFOp>(op))
    return multiply(x[0], x[1]);
  if (isa<math::FmaOp>(op) && isFree(x[0]) && isFree(x[1]))
    return scale(get(x[2]), Semiring{Semiring::Floats, ring.type}.multiply(e, ring.widen(e, x[0]),
                                                                           ring.widen(e, x[1])));
  return isa<arith::SubFOp>(op) && isFree(x[1]) ? scale(get(x[0]), ring.invert(e, x[1]))
                                                : std::nullopt;
}

Derivation::Found Derivation::follow(Operation *op) const {
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return get(op->getOperand(0));
  auto select = dyn_cast<arith::SelectOp>(op);
  if (!select || !isFree(select.getCondition()))
    return ring.isRing() ? followInRing(op) : followInLogs(op);
  Found then = get(select.getTrueValue()), otherwise = get(select.getFalseValue());
  if (!then || !otherwise)
    return std::nullopt;
  for (auto [one, other] : llvm::zip_equal(*then, *otherwise))
    one = ring.select(e, select.getCondition(), one, other);
  return then;
}

std::unique_ptr<Form> Derivation::run(const Loop &loop, ArrayRef<CarryOp> states) {
  for (size_t i = 0; i < size; ++i)
    terms[states[i]->getResult(0)].emplace(size + 1)[i] = ring.getOne(e);
  followStates<Terms>(loop, terms, [&](Operation *op) { return follow(op); });
  Matrix step;
  for (CarryOp state : states) {
    Found next = get(loop.getNext(state));
    if (!next)
      return nullptr;
    step.push_back(*next);
  }
  return std::make_unique<Affine>(ring, step);
}

std::unique_ptr<Form> deriveAffine(Emitter &e, const Loop &loop, ArrayRef<CarryOp> states) {
  Type type = states.front()->getResult(0).getType();
  if (llvm::any_of(states, [&](CarryOp state) { return state.getType() != type; }))
    return nullptr;
  if (!isa<FloatType>(type))
    return Derivation(e, {Semiring::Integers, type}, states.size()).run(loop, states);
  for (Semiring::Kind kind : {type.isF64() ? Semiring::Pairs : Semiring::Floats, Semiring::Max,
                              Semiring::Min, Semiring::LogSum})
    if (std::unique_ptr<Form> form = Derivation(e, {kind, type}, states.size()).run(loop, states))
      return form;
  return nullptr;
}

} // namespace kernelfuse::plan
