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

static OpFoldResult getSize(Emitter &e, Value operand, int64_t fromEnd) {
  int64_t dimension = std::ssize(getShape(operand.getType())) - 1 - fromEnd;
  return dimension < 0 ? e.getIndexAttr(1)
                       : tensor::getMixedSize(e, e.getLoc(), operand, dimension);
}

static Value splat(Emitter &e, Value element, ArrayRef<OpFoldResult> sizes) {
  return tensor::SplatOp::create(e, element, sizes);
}

/// The indices, with -1 for each that comes again later. A table with one entry for each index
/// takes the highest position that names it.
static Value dropOverwritten(Emitter &e, ScatterOp scatter) {
  Value indices = scatter.getIndices();
  int64_t rank = scatter.getType().getRank(), axis = scatter.getAxisAttr().getInt();
  SmallVector<OpFoldResult> line(rank, e.getIndexAttr(1)), table;
  for (int64_t d = 0; d < rank; ++d)
    table.push_back(getSize(e, d == axis ? scatter.getBase() : indices, rank - 1 - d));
  line[axis] = getSize(e, indices, rank - 1 - axis);
  if (isOneInteger(line[axis]))
    line[axis] = getSize(e, scatter.getValues(), rank - 1 - axis);

  std::optional<int64_t> length = getConstantIntValue(line[axis]);
  Value none = length && llvm::isInt<32>(*length) ? e.i32(-1) : e.i64(-1);
  Value like = splat(e, none, line), vacant = splat(e, none, table);
  Value positions = IotaOp::create(e, like.getType(), like, axis);
  Value latest =
      ScatterOp::create(e, vacant.getType(), CombinerAttr::get(e.getContext(), Combiner::Max),
                        positions, vacant, indices, axis);
  SmallVector<int64_t> shape(rank - getShape(indices.getType()).size(), 1);
  llvm::append_range(shape, getShape(indices.getType()));
  Value winners = GatherOp::create(e, RankedTensorType::get(shape, none.getType()), latest, indices,
                                   axis, Value());
  auto keepWinner = [&](ValueRange all) -> Values {
    return {e.select(e(all[1]).equals(e(all[2])), all[0], e.constant(all[0].getType(), -1))};
  };
  return createMap(e, e.getLoc(), {indices, positions, winners}, keepWinner).getResult(0);
}

void orderScatters(func::FuncOp program) {
  Emitter e(program.getLoc(), &program.front());
  for (ScatterOp scatter : llvm::to_vector(program.getOps<ScatterOp>())) {
    if (scatter.getCombiner() || scatter.getUnique())
      continue;
    int64_t fromEnd = scatter.getType().getRank() - 1 - scatter.getAxisAttr().getInt();
    if (findVariation(scatter.getValues(), fromEnd).isConstant)
      continue;
    e.setInsertionPoint(scatter);
    e.setLoc(scatter.getLoc());
    if (!findVariation(scatter.getIndices(), fromEnd).isDistinct)
      scatter.getIndicesMutable().assign(dropOverwritten(e, scatter));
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
