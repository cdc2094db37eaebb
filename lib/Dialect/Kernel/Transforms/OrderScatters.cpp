// kernel-order-scatters: makes the later of two values at one index win, by dropping the earlier.

#include "Variation.h"
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Emit/Emitter.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELORDERSCATTERS
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::kernel {

Value spreadIndices(Tensors &t, ScatterOp scatter) {
  int64_t rank = scatter.getType().getRank(), axis = scatter.getAxisAttr().getInt();
  Value indices = t.toRank(scatter.getIndices(), rank);
  // Lines that have the same indices share the work on them. Unlike a slice, a gather may take an
  // element of nothing.
  for (int64_t d : llvm::seq(rank))
    if (d != axis && getShape(indices.getType())[d] != 1 &&
        findVariation(scatter.getIndices(), rank - 1 - d).isConstant)
      indices = t.gather(indices, t.iota(t.e.getIndexAttr(1), d, rank), d);
  int64_t own = axis - rank + getRank(scatter.getValues());
  if (getShape(indices.getType())[axis] != 1 || own < 0)
    return indices;
  Value line = t.iota(t.getSizes(scatter.getValues())[own], axis, rank);
  return t.broadcast(indices, t.getCommon({indices, line}));
}

/// A table with one entry for each index takes the highest position that names it.
Value dropOverwritten(Tensors &t, ScatterOp scatter) {
  Emitter &e = t.e;
  Value indices = spreadIndices(t, scatter);
  int64_t axis = scatter.getAxisAttr().getInt();
  MixedSizes table = t.getSizes(indices), line(table.size(), e.getIndexAttr(1));
  line[axis] = std::exchange(table[axis], t.getSizes(scatter.getBase())[axis]);

  std::optional<int64_t> length = getConstantIntValue(line[axis]);
  Value none = length && llvm::isInt<32>(*length) ? e.i32(-1) : e.i64(-1);
  Value like = t.splat(none, line), positions = IotaOp::create(e, like.getType(), like, axis);
  Value latest = t.scatter(Combiner::Max, positions, t.splat(none, table), indices, axis);
  return t.mapOne(indices, {indices, positions, t.gather(latest, indices, axis)},
                  [&](ValueRange x) {
                    return e.select(e(x[1]).equals(e(x[2])), x[0], e.constant(x[0].getType(), -1));
                  });
}

void orderScatters(func::FuncOp program) {
  Emitter e(program.getLoc(), &program.front());
  Tensors t(e);
  for (ScatterOp scatter : llvm::to_vector(program.getOps<ScatterOp>())) {
    if (scatter.getCombiner() || scatter.getUnique())
      continue;
    int64_t fromEnd = scatter.getType().getRank() - 1 - scatter.getAxisAttr().getInt();
    if (findVariation(scatter.getValues(), fromEnd).isConstant)
      continue;
    e.setInsertionPoint(scatter);
    e.setLoc(scatter.getLoc());
    if (!findVariation(scatter.getIndices(), fromEnd).isDistinct)
      scatter.getIndicesMutable().assign(dropOverwritten(t, scatter));
    scatter.setUnique(true);
  }
}

namespace {
struct OrderScatters : impl::KernelOrderScattersBase<OrderScatters> {
  void runOnOperation() override {
    for (func::FuncOp program : getPrograms(getOperation()))
      orderScatters(program);
  }
};
} // namespace

} // namespace kernelfuse::kernel
