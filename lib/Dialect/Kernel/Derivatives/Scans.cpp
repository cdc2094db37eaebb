// The derivatives of kernel.scan.
//
// Let p be the state before an element x, and J the Jacobian of p + x by p. The cotangent c of p
// obeys c = Jt (c' + dy), where c' is that of the next element, or c = Jt c' + dy if the scan is
// exclusive. That is a linear recurrence in the other direction, and so a scan. The cotangent of x
// then takes one step of the combiner.

#include "Combination.h"
#include "LinearScan.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kernelfuse::kernel {

static Tensors::Scanning getScanning(ScanOp scan) {
  return {scan.getAxisAttr().getInt(), scan.getExclusive(), scan.getReverse(), scan.getHeads()};
}

namespace {
class BackwardScan : Combination {
public:
  BackwardScan(Differentiation &d, ScanOp scan)
      : Combination(d, scan), e(d.e), t(d.t), outputs(scan.getOutputs()), like(outputs.front()),
        how(getScanning(scan)), width(inputs.size()), seeds(d.get(outputs)) {}

  void pullBack();
  void pullBackLogSum();

private:
  /// One step of the combiner in a map's body, which takes `getOperands`.
  struct Step {
    Differentiation inner;
    Differentiation::Operations ops;
    Values earlier, later, results;
    Int starts;
  };
  Values getOperands();
  Step emitStep(ValueRange x);
  /// By rows of the transposed Jacobian, for the parts of the state that `carried` comes to name.
  Linears findJacobian(ValueRange x);
  /// The cotangents of the states after each element.
  Linears findTotals(ValueRange operands);

  Emitter &e;
  Tensors &t;
  Values outputs;
  Value like;
  Tensors::Scanning how;
  size_t width;
  Linears seeds;
  llvm::SmallSetVector<size_t, 4> carried;
};
} // namespace

/// The states before, the elements, the init, the indices, and whether a segment starts.
Values BackwardScan::getOperands() {
  Values before = outputs;
  for (Value &part : before)
    if (!how.exclusive)
      part = t.shift(part, how.axis, how.reverse, e.zeros(getElementTypeOrSelf(part)).front());
  OpFoldResult length = t.getSizes(like)[how.axis];
  Int first = how.reverse ? e.toBits(t.toIndex(length)) - 1 : e.i64(0);
  Value indices = t.iota(length, how.axis, getRank(like));
  Value starts = t.mapOne(indices, indices, [&](ValueRange x) { return e(x[0]).equals(first); });
  if (how.heads && how.reverse)
    starts = t.shift(t.broadcast(how.heads, like), how.axis, /*reverse=*/true, e.boolean(true));
  else if (how.heads)
    starts = t.mapOne(like, {starts, how.heads}, [&](ValueRange x) { return e(x[0]) | e(x[1]); });
  return join(join(before, inputs), init, starts);
}

BackwardScan::Step BackwardScan::emitStep(ValueRange x) {
  Step step{d.nest(named.has_value()), {}, x.take_front(width),
            x.slice(width, width),     {}, e(x.back())};
  if (!how.exclusive && !init.empty())
    step.earlier = e.selectEach(step.starts, x.slice(2 * width, width), step.earlier);
  for (size_t i = 0; i < width; ++i) {
    if (d.isActive(outputs[i]))
      step.inner.activate(step.earlier[i]);
    if (d.isActive(inputs[i]))
      step.inner.activate(step.later[i]);
  }
  step.ops = step.inner.record([&] { step.results = combine(step.earlier, step.later); });
  return step;
}

Linears BackwardScan::findJacobian(ValueRange x) {
  Step step = emitStep(x);
  SmallVector<Linears> columns;
  for (size_t i = 0; i < width; ++i)
    if (seeds[i])
      carried.insert(i);
  for (size_t next = 0; next < carried.size(); ++next) {
    Differentiation own = step.inner.nest();
    Value result = step.results[carried[next]];
    own.add(result, {e.constant(e.getFloatAttr(getLinearType(result), 1))});
    own.sweep(step.ops);
    for (auto [i, entry] : llvm::enumerate(columns.emplace_back(own.get(step.earlier))))
      if (entry)
        carried.insert(i);
  }
  Linears entries;
  for (size_t row : carried)
    for (const Linears &column : columns)
      entries.push_back(column[row]);
  return entries;
}

/// So that equal entries are one value.
static void mergeEqualEntries(Emitter &e, MutableArrayRef<Linear> entries) {
  auto present = llvm::make_filter_range(entries, [](Linear entry) { return bool(entry); });
  auto holder = YieldOp::create(e, llvm::map_to_vector(present, std::mem_fn(&Linear::value)));
  mergeEqualOps(*holder->getBlock());
  for (auto [entry, merged] : llvm::zip_equal(present, holder.getValues()))
    entry.value = merged;
  holder.erase();
}

Linears BackwardScan::findTotals(ValueRange operands) {
  bool isDouble = llvm::any_of(
      outputs, [&](Value output) { return d.isActive(output) && getLinearType(output).isF64(); });
  Type type = isDouble ? e.getF64Type() : e.getF32Type();
  Value zero = e.zeros(type).front();
  auto widen = [&](Linear linear) {
    return linear ? linear.with(t.convert(linear.value, type)) : linear;
  };

  std::optional<MatrixPattern> pattern;
  bool isMatrixMasked = false, isVectorMasked = how.exclusive;
  Linears steps = d.mapLinear(like, operands, seeds, [&](ValueRange x, ArrayRef<Linear> dy) {
    Linears entries = llvm::map_to_vector<4>(findJacobian(x), widen), state;
    mergeEqualEntries(e, entries);
    size_t order = carried.size();
    pattern.emplace(llvm::map_to_vector(entries, std::mem_fn(&Linear::value)), order);
    for (size_t place : pattern->getUnknowns()) {
      isMatrixMasked |= entries[place].isMasked || !entries[place];
      state.push_back({entries[place] ? entries[place].value : zero});
    }
    for (auto [row, part] : llvm::enumerate(carried)) {
      Linear sum = how.exclusive ? widen(dy[part]) : Linear();
      for (size_t k = 0; k < order && !how.exclusive; ++k)
        sum = add(e, multiply(e, widen(dy[carried[k]]), entries[row * order + k]), sum);
      isVectorMasked |= !dy[part] || sum.isMasked;
      state.push_back({sum ? sum.value : zero});
    }
    return state;
  });

  Linears totals(width);
  if (pattern->isIdentity()) {
    for (size_t part : carried) {
      Value sums = t.scan(Combiner::Add, seeds[part].value,
                          {how.axis, how.exclusive, !how.reverse, how.heads});
      totals[part] = {sums, how.exclusive || seeds[part].isMasked};
    }
    return totals;
  }
  Values state = llvm::map_to_vector(steps, std::mem_fn(&Linear::value));
  requireWidth(state.size());
  state = t.scan(like, state, Values(state.size(), zero),
                 {how.axis, /*exclusive=*/true, !how.reverse, how.heads}, [&](ValueRange both) {
                   return pattern->compose(e, both.take_front(steps.size()),
                                           both.drop_front(steps.size()), isMatrixMasked,
                                           isVectorMasked);
                 });
  for (auto [part, handed] : llvm::zip_equal(carried, ArrayRef(state).take_back(carried.size()))) {
    totals[part] = {handed, isVectorMasked};
    if (!how.exclusive && seeds[part])
      totals[part] =
          d.mapLinear(like, {}, {totals[part], seeds[part]}, [&](ValueRange, ArrayRef<Linear> x) {
             return Linears{add(e, x[0], widen(x[1]))};
           }).front();
  }
  return totals;
}

void BackwardScan::pullBack() {
  Values operands = getOperands(), captured = d.getCaptured(op);
  Linears given = findTotals(operands);
  given.append(seeds);
  auto compute = [&](ValueRange x, ArrayRef<Linear> linears) {
    Step step = emitStep(x);
    ArrayRef<Linear> totals = linears.take_front(width);
    for (auto [result, total] : llvm::zip_equal(step.results, totals))
      step.inner.add(result, total);
    step.inner.sweep(step.ops);
    Linears made = step.inner.get(join(step.later, captured));
    for (size_t i = 0; i < init.size(); ++i) {
      if (how.exclusive)
        step.inner.add(step.earlier[i], linears[width + i]);
      made.push_back(mask(e, step.inner.get(step.earlier[i]), step.starts));
    }
    // With nothing before it, an element is the state.
    for (size_t i = 0; init.empty() && !how.exclusive && i < made.size(); ++i) {
      Linear alone = i < width && d.isActive(inputs[i]) ? totals[i] : Linear();
      if (made[i].value == alone.value)
        continue;
      if (!alone || !made[i]) {
        made[i] = alone ? mask(e, alone, step.starts) : mask(e, made[i], !step.starts);
        continue;
      }
      alone.value = t.convert(alone.value, made[i].value.getType());
      made[i].value = e.select(step.starts, alone.value, made[i].value);
    }
    return made;
  };
  Linears cotangents = d.mapLinear(like, operands, given, compute);
  for (auto [value, cotangent] : llvm::zip_equal(join(inputs, captured, init), cotangents))
    d.addBroadcast(value, cotangent);
}

/// Here J is exp(p - y), and a product of such is again the exponential of a difference. So the
/// state holds a result and no product, whose roundings would add up along the line.
void BackwardScan::pullBackLogSum() {
  Linear seed = seeds.front();
  auto weigh = [&](Value term, Value total, Linear cotangent) {
    return d
        .mapLinear(like, {term, total}, cotangent,
                   [&](ValueRange x, ArrayRef<Linear> g) {
                     return Linears{multiply(e, g[0], {getShare({e, x[0]}, {e, x[1]}), true})};
                   })
        .front();
  };
  if (!init.empty())
    d.addBroadcast(init.front(), weigh(init.front(), like, seed));
  if (!d.isActive(inputs.front()))
    return;
  Real zero(e, e.zeros(getLinearType(like)).front());
  Values first = how.exclusive ? Values{zero.number(INFINITY), zero} : Values();
  Values sums = t.scan(like, {like, seed.value}, first,
                       {how.axis, how.exclusive, !how.reverse, how.heads}, [&](ValueRange x) {
                         Linear share{getShare({e, x[2]}, {e, x[0]})};
                         Linear sum = add(e, multiply(e, seed.with(x[1]), share), {x[3]});
                         return Values{x[2], sum.value};
                       });
  seed.isMasked |= how.exclusive;
  d.addBroadcast(inputs.front(),
                 weigh(inputs.front(), how.exclusive ? sums[0] : like, seed.with(sums[1])));
}

void ScanOp::pullBack(Differentiation &d) {
  if (Combination(d, *this).differentiateOneByOne())
    return;
  BackwardScan backward(d, *this);
  getCombiner() == Combiner::LogAddExp ? backward.pullBackLogSum() : backward.pullBack();
}

void ScanOp::pushForward(Differentiation &d) {
  Combination combination(d, *this);
  if (combination.differentiateOneByOne())
    return;
  Value like = getResult(0);
  if (getCombiner() == Combiner::Add) {
    Value input = getInputs().front();
    Values first = llvm::map_to_vector(getInit(), [&](Value own) { return d.getOrZeros(own); });
    return d.add(like, {d.t.scan(Combiner::Add, d.t.broadcast(d.getOrZeros(input), like),
                                 getScanning(*this), first),
                        getExclusive() || d.get(input).isMasked});
  }
  combination.pushForwardPairs(getExclusive(),
                               [&](ValueRange inputs, ValueRange init, BodyBuilder combine) {
                                 return d.t.scan(like, inputs, init, getScanning(*this), combine);
                               });
}

} // namespace kernelfuse::kernel
