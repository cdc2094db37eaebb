// What the derivatives of scans and reductions share.

#include "Combination.h"

#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"
#include "kernelfuse/IR/CloneBody.h"
#include "kernelfuse/Support/Limits.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kernelfuse::kernel {

static constexpr double infinity = std::numeric_limits<double>::infinity();

Real getShare(Real term, Real total) {
  // Equal infinities have no difference.
  Real ofInfinite = term.number(0).where(term.equals(infinity), term.number(-infinity));
  return ofInfinite.where(term.call<math::AbsFOp>().equals(infinity), term - total)
      .call<math::ExpOp>();
}

bool Combination::differentiateOneByOne() {
  auto isWide = [](Value input) { return getLinearType(input) == getElementTypeOrSelf(input); };
  auto scan = dyn_cast<ScanOp>(op);
  ArrayRef<int64_t> stated = getShape(op->getResult(0).getType());
  SmallVector<int64_t> shape(stated);
  for (int64_t axis : scan ? ArrayRef<int64_t>() : cast<ReduceOp>(op).getAxes())
    shape[axis] = 1;
  if (!named || (inputs.size() == 1 && isWide(inputs.front()) && ArrayRef(shape) == stated))
    return false;
  d.differentiateAs(op, [&] {
    Value like = d.t.getCommon(join(inputs, scan && scan.getHeads() ? scan.getHeads() : inputs[0]));
    Values results;
    for (auto [i, result] : llvm::enumerate(op->getResults())) {
      Type wide = getLinearType(result), type = RankedTensorType::get(shape, wide);
      Value input = d.t.broadcast(d.t.convert(inputs[i], wide), like);
      Values first = init.empty() ? Values() : Values{d.t.convert(init[i], wide)};
      auto combiner = CombinerAttr::get(op->getContext(), *named);
      Operation *one =
          scan ? ScanOp::create(d.e, type, combiner, input, scan.getAxis(), scan.getExclusive(),
                                scan.getReverse(), first, scan.getHeads())
                     .getOperation()
               : ReduceOp::create(d.e, type, combiner, input, cast<ReduceOp>(op).getAxes(), first);
      results.push_back(
          d.t.cast(d.t.convert(one->getResult(0), getElementTypeOrSelf(result)), stated));
    }
    return results;
  });
  return true;
}

void Combination::requireWidth(size_t width) {
  if (width <= maxStateWidth)
    return;
  emitError(op->getLoc()) << "the derivative of this state of " << inputs.size() << " values has "
                          << width << ", and the limit is " << maxStateWidth
                          << "; split it into parts that do not depend on each other";
  d.fail();
}

Values Combination::combine(ValueRange earlier, ValueRange later) {
  if (!named)
    return cloneBody(d.e, op->getRegion(0).front(), join(earlier, later));
  if (named != Combiner::LogAddExp)
    return {buildNamedCombiner(d.e, d.e.getLoc(), *named, earlier[0], later[0])};
  Real a(d.e, earlier[0]), b(d.e, later[0]);
  Real high = a.where(a >= b, b), low = b.where(a >= b, a);
  return {high + getShare(low, high).call<math::Log1pOp>()};
}

void Combination::pushForwardPairs(bool needsInit,
                                   function_ref<Values(ValueRange, ValueRange, BodyBuilder)> emit) {
  Emitter &e = d.e;
  size_t width = inputs.size();
  auto varied = llvm::filter_to_vector(llvm::seq(width),
                                       [&](size_t i) { return d.isActive(op->getResult(i)); });
  bool isMasked = named == Combiner::LogAddExp;
  auto withTangents = [&](ValueRange values) {
    Values all(values);
    for (size_t i : values.empty() ? ArrayRef<size_t>() : varied) {
      Value value = values[i];
      Linear tangent = d.get(value);
      isMasked |= !tangent || tangent.isMasked;
      if (tangent && named == Combiner::LogAddExp)
        tangent.value = d.t.mapOne(value, {value, tangent.value}, [&](ValueRange x) {
          return Real(e, x[1]).where(!Real(e, x[0]).equals(-infinity));
        });
      all.push_back(tangent ? tangent.value : e.zeros(getLinearType(value)).front());
    }
    return all;
  };
  Values first = init;
  if (first.empty() && needsInit)
    first.push_back(e.constant(getIdentity(*named, getLinearType(inputs[0]))));
  Values operands = withTangents(inputs);
  first = withTangents(first);
  requireWidth(operands.size());

  bool endsMasked = isMasked;
  Values made = emit(operands, first, [&](ValueRange both) {
    Differentiation inner = d.nest(named.has_value());
    ValueRange earlier = both.take_front(operands.size()), later = both.drop_front(operands.size());
    for (ValueRange state : {earlier, later})
      for (auto [i, tangent] : llvm::zip_equal(varied, state.drop_front(width))) {
        inner.activate(state[i]);
        inner.add(state[i], {tangent, isMasked});
      }
    Values state;
    inner.sweep(
        inner.record([&] { state = combine(earlier.take_front(width), later.take_front(width)); }));
    for (size_t i : varied) {
      endsMasked |= inner.get(state[i]).isMasked;
      state.push_back(inner.getOrZeros(state[i]));
    }
    return state;
  });
  for (auto [i, tangent] : llvm::zip_equal(varied, ArrayRef(made).drop_front(width)))
    d.add(op->getResult(i), {tangent, endsMasked});
}

} // namespace kernelfuse::kernel
