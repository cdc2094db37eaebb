// The derivatives of kernel.gather, kernel.scatter and kernel.compact.

#include "Differentiation.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"

using namespace mlir;

namespace kernelfuse::kernel {

static Linear maskTensor(Differentiation &d, Linear linear, ValueRange operands,
                         function_ref<Int(ValueRange)> keeps) {
  auto compute = [&](ValueRange x, ArrayRef<Linear> given) {
    return Linears{mask(d.e, given[0], keeps(x))};
  };
  return d.mapLinear(linear.value, operands, linear, compute).front();
}

static Int isInRange(Emitter &e, Value index, Int size) {
  return e.toBits(index).toSigned64().isBelow(size);
}

void GatherOp::pullBack(Differentiation &d) {
  Tensors &t = d.t;
  Linear seed = d.get(getOutput());
  int64_t rank = getType().getRank(), axis = getAxisAttr().getInt() + rank - getRank(getSource());
  if (getFill() && d.isActive(getFill())) {
    Int size = d.e.toBits(t.toIndex(t.getSizes(getSource())[getAxis()]));
    d.addBroadcast(getFill(), maskTensor(d, seed, getIndices(), [&](ValueRange x) {
                     return !isInRange(d.e, x[0], size);
                   }));
  }
  if (!d.isActive(getSource()))
    return;
  // Where the source is broadcast, all the indices name its elements, and so make up one line.
  Value source = t.toRank(getSource(), rank), indices = t.toRank(getIndices(), rank);
  SmallVector<int64_t> shared;
  for (int64_t own = 0; own < rank; ++own)
    if (own != axis && getShape(source.getType())[own] == 1)
      shared.push_back(own);
  SmallVector<int64_t> line = shared;
  line.push_back(axis);
  MixedSizes sizes;
  for (auto [own, size] : llvm::enumerate(t.getSizes(source)))
    if (!llvm::is_contained(shared, own))
      sizes.push_back(size);
  Value sums =
      t.scatter(Combiner::Add, t.merge(seed.value, line),
                t.splat(d.e.zeros(getLinearType(source)).front(), sizes), t.merge(indices, line),
                axis - llvm::count_if(shared, [&](int64_t own) { return own < axis; }));
  d.addBroadcast(getSource(), {t.addUnits(sums, shared), /*isMasked=*/true});
}

void GatherOp::pushForward(Differentiation &d) {
  Value taken = d.t.gather(d.getOrZeros(getSource()), getIndices(), getAxisAttr().getInt(),
                           getFill() ? d.getOrZeros(getFill()) : Value());
  d.add(getOutput(), {d.t.cast(taken, getType().getShape()), /*isMasked=*/true});
}

namespace {
/// A scatter, with its indices along the whole axis.
class Scattering {
public:
  Scattering(Differentiation &d, ScatterOp scatter)
      : d(d), t(d.t), scatter(scatter), axis(scatter.getAxisAttr().getInt()),
        indices(spreadIndices(t, scatter)) {}

  /// Values that tie for an extreme share evenly, with each other and with the base.
  void differentiateExtreme();
  void pullBack();

private:
  Linear take(Linear linear, Value at) { return {t.gather(linear.value, at, axis), true}; }

  Differentiation &d;
  Tensors &t;
  ScatterOp scatter;
  int64_t axis;
  Value indices;
};
} // namespace

void Scattering::differentiateExtreme() {
  Emitter &e = d.e;
  Value result = scatter.getOutput(), base = scatter.getBase(), values = scatter.getValues();
  // As for a reduction, it is found again from the terms that are compared with it.
  Value extremes = e.clone(*scatter)->getResult(0), reached = t.gather(extremes, indices, axis);
  auto findTies = [&](Value term, Value extreme) {
    return t.mapOne(extreme, {term, extreme}, [&](ValueRange x) {
      Real own(e, x[0]);
      return (own.equals({e, x[1]}) | own.isNan()).toWidth(64);
    });
  };
  Value ofBase = findTies(base, extremes), ofValues = findTies(values, reached),
        counts = t.scatter(Combiner::Add, ofValues, ofBase, indices, axis);
  auto share = [&](Linear linear, Value ties, Value count) {
    auto compute = [&](ValueRange x, ArrayRef<Linear> given) -> Linears {
      Real whole(e, given[0].value),
          parts(e, arith::SIToFPOp::create(e, getLinearType(base), x[1]));
      return {mask(e, {whole / parts}, (e(x[0]) > 0) & (e(x[1]) > 0))};
    };
    return linear ? d.mapLinear(ties, {ties, count}, linear, compute).front() : linear;
  };
  Value countsAt = t.gather(counts, indices, axis);
  if (d.mode == Mode::Reverse) {
    Linear seed = d.get(result);
    d.addBroadcast(base, share(seed, ofBase, counts));
    return d.addBroadcast(values, share(take(seed, indices), ofValues, countsAt));
  }
  Value sums = share({d.getOrZeros(base)}, ofBase, counts).value;
  if (Linear terms = share(d.get(values), ofValues, countsAt))
    sums = t.scatter(Combiner::Add, terms.value, sums, indices, axis, scatter.getUnique());
  d.add(result, {sums, /*isMasked=*/true});
}

void Scattering::pullBack() {
  Linear seed = d.get(scatter.getOutput());
  if (d.isActive(scatter.getValues()))
    d.addBroadcast(scatter.getValues(), take(seed, scatter.getCombiner() || scatter.getUnique()
                                                       ? indices
                                                       : dropOverwritten(t, scatter)));
  if (!scatter.getCombiner() && d.isActive(scatter.getBase())) {
    Value zero = d.e.zeros(getLinearType(seed.value)).front();
    seed = {t.scatter({}, zero, seed.value, indices, axis, scatter.getUnique()), /*isMasked=*/true};
  }
  d.addBroadcast(scatter.getBase(), seed);
}

static bool takesExtremes(ScatterOp scatter) {
  return scatter.getCombiner() && scatter.getCombiner() != Combiner::Add;
}

void ScatterOp::pullBack(Differentiation &d) {
  Scattering scattering(d, *this);
  takesExtremes(*this) ? scattering.differentiateExtreme() : scattering.pullBack();
}

void ScatterOp::pushForward(Differentiation &d) {
  if (takesExtremes(*this))
    return Scattering(d, *this).differentiateExtreme();
  Value put = d.t.scatter(getCombiner(), d.getOrZeros(getValues()), d.getOrZeros(getBase()),
                          getIndices(), getAxisAttr().getInt(), getUnique());
  d.add(getOutput(), {d.t.cast(put, getType().getShape()), /*isMasked=*/true});
}

void CompactOp::pullBack(Differentiation &d) {
  Tensors &t = d.t;
  Emitter &e = d.e;
  Value ones = t.mapOne(getMask(), getMask(), [&](ValueRange x) { return e(x[0]).toWidth(64); });
  Value before = t.scan(Combiner::Add, ones, {/*axis=*/0, /*exclusive=*/true});
  Value places = t.mapOne(getMask(), {getMask(), before},
                          [&](ValueRange x) { return e.select(e(x[0]), x[1], e.i64(-1)); });
  for (auto [i, output] : llvm::enumerate(getOutputs())) {
    Linear seed = d.get(output);
    if (!seed)
      continue;
    int64_t rank = getRank(output);
    Value rows = t.addUnits(places, llvm::to_vector(llvm::seq<int64_t>(1, rank)));
    Value taken = t.cast(t.gather(seed.value, rows, 0), getShape(getInputs()[i].getType()));
    d.add(getInputs()[i], {taken, /*isMasked=*/true});
    if (!getFill().empty() && d.isActive(getFill()[i]))
      d.addBroadcast(getFill()[i],
                     maskTensor(d, seed, {t.iota(t.getSizes(output)[0], 0, rank), getCount()},
                                [&](ValueRange x) { return e(x[0]) >= e(x[1]); }));
  }
}

void CompactOp::pushForward(Differentiation &d) {
  for (auto [i, output] : llvm::enumerate(getOutputs())) {
    if (!d.isActive(output))
      continue;
    Value tangent = d.getOrZeros(getInputs()[i]);
    Value fill =
        getFill().empty() ? d.e.zeros(getLinearType(output)).front() : d.getOrZeros(getFill()[i]);
    Type type = cast<ShapedType>(output.getType()).clone(fill.getType());
    d.add(
        output,
        {CompactOp::create(d.e, type, getCount().getType(), tangent, getMask(), fill).getResult(0),
         /*isMasked=*/true});
  }
}

} // namespace kernelfuse::kernel
