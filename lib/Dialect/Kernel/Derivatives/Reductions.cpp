// The derivatives of kernel.reduce. Most named combiners give each term a weight. Any other
// reduction is the end of a scan.

#include "Combination.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kernelfuse::kernel {

namespace {
class Reduction : public Combination {
public:
  Reduction(Differentiation &d, ReduceOp reduce)
      : Combination(d, reduce), e(d.e), t(d.t), axes(reduce.getAxes()), total(reduce.getResult(0)) {
    llvm::sort(axes);
  }

  bool hasWeights() const { return named && named != Combiner::Mul; }
  void differentiateByWeights();
  void pullBackAsScan();

private:
  void findExtreme();
  void sumShares();
  Linear weigh(Value term, Linear linear);

  Emitter &e;
  Tensors &t;
  SmallVector<int64_t> axes;
  Value total;
  /// What the terms are weighed against, and the sum of their weights.
  Value reached = total, count = total;
};
} // namespace

static Int isExtreme(Real term, Real total) { return term.equals(total) | term.isNan(); }

/// Terms that tie for an extreme share evenly.
Linear Reduction::weigh(Value term, Linear linear) {
  Value like = term == inputs.front() ? term : total;
  auto compute = [&](ValueRange x, ArrayRef<Linear> given) -> Linears {
    Real own(e, x[0]), all(e, x[1]);
    if (named == Combiner::Add)
      return {given[0]};
    if (named == Combiner::LogAddExp) {
      Real share = getShare(own, all);
      return {multiply(e, given[0],
                       {share.where(share.equals(0), share / Real(e, x[2])), /*isMasked=*/true})};
    }
    return {mask(e, given[0].with(Real(e, given[0].value) / Real(e, x[2])), isExtreme(own, all))};
  };
  return linear && d.isActive(term)
             ? d.mapLinear(like, {term, reached, count}, linear, compute).front()
             : Linear();
}

/// A backward program may compute the terms again, with other roundings than its forward program.
/// So it finds their extreme again too, in the pass that counts the ties.
void Reduction::findExtreme() {
  Values terms, first;
  for (Value term : join(inputs, init)) {
    Value constant = StopGradientOp::create(e, term.getType(), term);
    Value one = Real(e, e.zeros(getElementTypeOrSelf(term)).front()).number(1);
    (terms.empty() ? terms : first) = {constant,
                                       terms.empty() ? t.splat(one, t.getSizes(term)) : one};
  }
  if (first.empty()) {
    Real zero(e, e.zeros(getElementTypeOrSelf(total)).front());
    first = {zero.number(named == Combiner::Max ? -INFINITY : INFINITY), zero};
  }
  auto found = ReduceOp::create(e, TypeRange{total.getType(), total.getType()}, CombinerAttr(),
                                terms, axes, first, /*associative=*/true, /*commutative=*/true);
  buildBody(e, e.getLoc(), found.getBody(), getElementTypes(join(terms, terms)), [&](ValueRange x) {
    Real earlier(e, x[0]), later(e, x[2]);
    Real best = named == Combiner::Max ? earlier.call<arith::MaximumFOp>(later)
                                       : earlier.call<arith::MinimumFOp>(later);
    auto countAt = [&](size_t at) { return Real(e, x[at + 1]).where(isExtreme({e, x[at]}, best)); };
    return Values{best, countAt(0) + countAt(2)};
  });
  reached = found.getResult(0);
  count = found.getResult(1);
}

/// They would sum to 1, but for the rounding of a large total.
void Reduction::sumShares() {
  auto findShares = [&](Value term, Value like) {
    return t.mapOne(like, {term, total},
                    [&](ValueRange x) { return getShare({e, x[0]}, {e, x[1]}); });
  };
  count = t.reduce(Combiner::Add, findShares(inputs.front(), inputs.front()), axes);
  for (Value first : init)
    count = t.mapOne(total, {count, findShares(first, total)},
                     [&](ValueRange x) { return Real(e, x[0]) + Real(e, x[1]); });
}

void Reduction::differentiateByWeights() {
  Value input = inputs.front();
  if (named == Combiner::Min || named == Combiner::Max)
    findExtreme();
  if (named == Combiner::LogAddExp)
    sumShares();
  if (d.mode == Mode::Reverse) {
    for (Value term : join(input, init))
      d.addBroadcast(term, weigh(term, d.get(total)));
    return;
  }
  if (Linear terms = weigh(input, d.get(input)))
    d.add(total, terms.with(t.cast(t.reduce(Combiner::Add, terms.value, axes),
                                   getShape(total.getType()))));
  for (Value first : init)
    d.add(total, weigh(first, d.get(first)));
}

void Reduction::pullBackAsScan() {
  ArrayRef<int64_t> dropped = ArrayRef(axes).drop_back();
  int64_t axis = axes.back() - std::ssize(dropped), rank = getRank(total);
  auto toLines = [&](Value each) { return t.dropUnits(t.toRank(each, rank), dropped); };
  ScanOp scan;
  auto ops = d.record([&] {
    Value common = t.getCommon(inputs);
    auto lines = llvm::map_to_vector(
        inputs, [&](Value input) { return t.merge(t.broadcast(input, common), axes); });
    scan = ScanOp::create(e, ValueRange(lines).getTypes(), cast<ReduceOp>(op).getCombinerAttr(),
                          lines, axis, /*exclusive=*/false, /*reverse=*/false,
                          llvm::map_to_vector(init, toLines), Value(), /*associative=*/true);
    IRMapping mapping;
    op->getRegion(0).cloneInto(&scan.getBody(), mapping);
  });

  Value like = scan.getResult(0);
  OpFoldResult length = t.getSizes(like)[axis];
  Int last = e.toBits(t.toIndex(length)) - 1;
  Value indices = t.iota(length, axis, getRank(like));
  for (auto [i, result] : llvm::enumerate(op->getResults())) {
    Linear seed = d.get(result);
    if (!seed)
      continue;
    auto keep = [&](Value shape, Linear linear, Value at) {
      auto compute = [&](ValueRange x, ArrayRef<Linear> g) {
        return Linears{mask(e, g[0], e(x[0]).equals(last))};
      };
      return d.mapLinear(shape, at, linear, compute).front();
    };
    SmallVector<int64_t> line(getShape(result.getType()));
    for (int64_t own : axes)
      line[own] = 1;
    d.add(scan.getResult(i), keep(like, seed.with(toLines(t.cast(seed.value, line))), indices));
    // With no elements, the total is the init.
    if (!init.empty() && last.getConstant().value_or(-1) == -1)
      d.addBroadcast(init[i], keep(total, seed, e.i64(-1)));
  }
  d.sweep(ops);
}

void ReduceOp::pullBack(Differentiation &d) {
  Reduction reduction(d, *this);
  if (!reduction.differentiateOneByOne())
    reduction.hasWeights() ? reduction.differentiateByWeights() : reduction.pullBackAsScan();
}

void ReduceOp::pushForward(Differentiation &d) {
  Reduction reduction(d, *this);
  if (reduction.differentiateOneByOne())
    return;
  if (reduction.hasWeights())
    return reduction.differentiateByWeights();
  auto emit = [&](ValueRange inputs, ValueRange init, BodyBuilder combine) -> Values {
    auto types = llvm::map_to_vector(inputs, [&](Value input) -> Type {
      return cast<ShapedType>(getResult(0).getType()).clone(getElementTypeOrSelf(input));
    });
    auto pairs = ReduceOp::create(d.e, types, CombinerAttr(), inputs, getAxes(), init,
                                  /*associative=*/true, getCommutative() || getCombiner());
    buildBody(d.e, getLoc(), pairs.getBody(), getElementTypes(join(inputs, inputs)), combine);
    eraseUnused(pairs.getBody().front());
    return pairs.getOutputs();
  };
  reduction.pushForwardPairs(getCombiner().has_value(), emit);
}

} // namespace kernelfuse::kernel
