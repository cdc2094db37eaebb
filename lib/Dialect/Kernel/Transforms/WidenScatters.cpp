// Leaves only the scatters with a combiner that a GPU has atomics for, and those in f64 whose order
// matters. For a GPU, the latter have been sorted before.

#include "WidenScatters.h"

#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"

using namespace mlir;

namespace kernelfuse::kernel {

/// Between a float's bits and an integer that is ordered as the float is, in either direction.
static Int reorder(Emitter &e, Int bits) {
  int64_t magnitude =
      APInt::getSignedMaxValue(Value(bits).getType().getIntOrFloatBitWidth()).getSExtValue();
  return e.select(bits < 0, bits ^ magnitude, bits);
}

static Value encode(Emitter &e, Value value, Combiner combiner, IntegerType wide) {
  if (isa<FloatType>(value.getType())) {
    Int bits = e.toBits(value);
    unsigned width = value.getType().getIntOrFloatBitWidth();
    // Each of these is the key of a NaN.
    APInt end = combiner == Combiner::Max ? APInt::getSignedMaxValue(width)
                                          : APInt::getSignedMinValue(width);
    value = e.select(e(arith::CmpFOp::create(e, arith::CmpFPredicate::UNO, value, value)),
                     e.constant(Value(bits).getType(), end.getSExtValue()), reorder(e, bits));
  }
  if (value.getType() != wide && (combiner == Combiner::Min || combiner == Combiner::Max))
    return arith::ExtSIOp::create(e, wide, value);
  return e(value).toWidth(wide.getWidth());
}

void widenScatter(Emitter &e, ScatterOp scatter) {
  Type element = scatter.getType().getElementType();
  if (!scatter.getCombiner() || element.isInteger(32) || element.isInteger(64) || element.isIndex())
    return;
  bool rounds = !isIndependentOfOrder(*scatter.getCombiner(), element);
  if (rounds && element.isF64())
    return;
  unsigned width = element.getIntOrFloatBitWidth();
  IntegerType key = e.getIntegerType(std::max(width, 32U));
  Type wide = rounds ? Type(e.getF64Type()) : key;
  e.setInsertionPoint(scatter);
  e.setLoc(scatter.getLoc());
  auto widen = [&](Value operand) {
    return createMap(e, e.getLoc(), operand,
                     [&](ValueRange x) -> Values {
                       return {rounds ? convertAccumulator(e, e.getLoc(), x[0], wide)
                                      : encode(e, x[0], *scatter.getCombiner(), key)};
                     })
        .getResult(0);
  };
  Value values = widen(scatter.getValues()), base = widen(scatter.getBase());
  Value keys = ScatterOp::create(e, scatter.getType().clone(wide), scatter.getCombinerAttr(),
                                 values, base, scatter.getIndices(), scatter.getAxisAttr());
  auto decode = [&](ValueRange x) -> Values {
    if (rounds)
      return {convertAccumulator(e, e.getLoc(), x[0], element)};
    Int bits = e(x[0]).toWidth(width);
    return {isa<FloatType>(element) ? e.fromBits(reorder(e, bits), element) : Value(bits)};
  };
  scatter.replaceAllUsesWith(createMap(e, e.getLoc(), keys, decode).getResult(0));
  scatter.erase();
}

} // namespace kernelfuse::kernel
