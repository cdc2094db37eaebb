// kernel-sort-scatters: sums the floats of a scatter in a fixed order, by sorting them by index.

#include "Variation.h"
#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"
#include "kernelfuse/Dialect/Kernel/IR/Tensors.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Passes.h"
#include "kernelfuse/Support/Limits.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELSORTSCATTERS
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::kernel {

/// A pass scans each key once for every value of a digit.
static constexpr int64_t mostDigitBits = 4;
/// Where the number of bits is not known, it is the digits that grow with it.
static constexpr int64_t passesForAnySize = 6;

namespace {
struct Sorted {
  Value keys;
  /// The position that each had.
  Value order;
};
} // namespace

/// One stable pass. A scan goes along all the keys for each digit in turn, and counts those that
/// have it. So each key finds its place, and is stored there by the same kernel.
static Sorted sortByDigit(Tensors &t, Sorted given, int64_t axis, Int shift, Int radix) {
  Emitter &e = t.e;
  Type type = getElementTypeOrSelf(given.order);
  MixedSizes sizes = t.getSizes(given.keys);
  Int length = e.toBits(t.toIndex(sizes[axis]));
  Value all = t.iota(getAsOpFoldResult(e.fromBits(length * radix, e.getIndexType())), axis,
                     std::ssize(sizes));
  Value from = t.mapOne(all, all, [&](ValueRange x) { return e(x[0]) % length; });
  Value keys = t.gather(given.keys, from, axis);
  Value hits = t.mapOne(keys, {keys, all}, [&](ValueRange x) {
    return e.fromBits(((e(x[0]) >> shift) & (radix - 1)).equals(e(x[1]) / length), type);
  });
  Value before = t.scan(Combiner::Add, hits, {axis, /*exclusive=*/true});
  Value places = t.mapOne(keys, {hits, before}, [&](ValueRange x) {
    return e.select(e(x[0]) > 0, x[1], e.constant(type, -1));
  });
  auto move = [&](Value values) {
    Value room = tensor::EmptyOp::create(e, sizes, getElementTypeOrSelf(values));
    return t.scatter({}, values, room, places, axis, /*unique=*/true);
  };
  return {move(keys), move(t.gather(given.order, from, axis))};
}

/// The keys are i64, from 0 to `most`.
static Sorted sort(Tensors &t, Value keys, int64_t axis, Int most) {
  Emitter &e = t.e;
  OpFoldResult length = t.getSizes(keys)[axis];
  Type type = llvm::isInt<32>(getConstantIntValue(length).value_or(maxElements)) ? e.getI32Type()
                                                                                 : e.getI64Type();
  Value positions = t.iota(length, axis, getRank(keys));
  Sorted sorted{keys, t.mapOne(positions, positions,
                               [&](ValueRange x) { return e.fromBits(e(x[0]), type); })};
  int64_t passes = passesForAnySize;
  if (std::optional<int64_t> known = most.getConstant())
    passes = llvm::divideCeil(llvm::Log2_64(*known | 1) + 1, mostDigitBits);
  Int digitBits = e.i64(1);
  for (int64_t bits = passes; bits <= llvm::Log2_64(maxElements); bits += passes)
    digitBits = (most >= int64_t{1} << bits).toWidth(64) + digitBits;
  for (int64_t pass = 0; pass < passes; ++pass)
    sorted = sortByDigit(t, sorted, axis, digitBits * pass, e.i64(1) << digitBits);
  return sorted;
}

static Value sumInOrder(Tensors &t, ScatterOp scatter) {
  Emitter &e = t.e;
  int64_t axis = scatter.getAxisAttr().getInt(), rank = scatter.getType().getRank();
  Value base = scatter.getBase(), indices = spreadIndices(t, scatter);
  Type element = scatter.getType().getElementType(), wide = getAccumulatorType(element);
  Value sums = t.convert(scatter.getValues(), wide);

  if (!scatter.getUnique() && getShape(indices.getType())[axis] != 1 &&
      !findVariation(indices, rank - 1 - axis).isDistinct) {
    // What is out of range comes last, at an index that still is.
    Int size = e.toBits(t.toIndex(t.getSizes(base)[axis]));
    Value keys = t.mapOne(indices, indices, [&](ValueRange x) {
      Int index = e.toBits(x[0]).toSigned64();
      return e.select(index.isBelow(size), index, size);
    });
    Sorted sorted = sort(t, keys, axis, size);
    auto compareWith = [&](bool isNext, function_ref<Value(Int, Value)> choose) {
      return t.mapOne(sorted.keys, {sorted.keys, t.shift(sorted.keys, axis, isNext, e.i64(-1))},
                      [&](ValueRange x) { return choose(e(x[0]).equals(e(x[1])), x[0]); });
    };
    Value heads = compareWith(/*isNext=*/false, [](Int same, Value) { return !same; });
    indices = compareWith(/*isNext=*/true,
                          [&](Int same, Value key) { return e.select(same, e.i64(-1), key); });
    sums = t.toRank(sums, rank);
    if (getShape(sums.getType())[axis] != 1)
      sums = t.gather(sums, sorted.order, axis);
    sums = t.scan(Combiner::Add, t.broadcast(sums, t.getCommon({sums, heads})),
                  {axis, /*exclusive=*/false, /*reverse=*/false, heads});
  }
  Value before = t.gather(base, indices, axis);
  Value totals = t.mapOne(before, {before, sums}, [&](ValueRange x) {
    return t.convert(arith::AddFOp::create(e, t.convert(x[0], wide), x[1]), element);
  });
  return t.cast(t.scatter({}, totals, base, indices, axis, /*unique=*/true),
                scatter.getType().getShape());
}

void sortScatters(func::FuncOp program) {
  Emitter e(program.getLoc(), &program.front());
  Tensors t(e);
  for (ScatterOp scatter : llvm::to_vector(program.getOps<ScatterOp>())) {
    if (!scatter.getCombiner() ||
        isIndependentOfOrder(*scatter.getCombiner(), scatter.getType().getElementType()))
      continue;
    e.setInsertionPoint(scatter);
    e.setLoc(scatter.getLoc());
    auto isEmpty = [](Value operand) { return llvm::is_contained(getShape(operand.getType()), 0); };
    scatter.replaceAllUsesWith(llvm::any_of(scatter->getOperands(), isEmpty)
                                   ? t.cast(scatter.getBase(), scatter.getType().getShape())
                                   : sumInOrder(t, scatter));
    scatter.erase();
  }
}

namespace {
struct SortScatters : impl::KernelSortScattersBase<SortScatters> {
  void runOnOperation() override {
    for (func::FuncOp program : getPrograms(getOperation()))
      sortScatters(program);
  }
};
} // namespace

} // namespace kernelfuse::kernel
