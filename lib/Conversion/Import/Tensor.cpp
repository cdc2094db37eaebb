// The tensor ops that front ends use for dynamic views and for concatenation.

#include "Import.h"
#include "kernelfuse/Dialect/Kernel/IR/Tensors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace kernelfuse::import {

static Value rewrite(ImplicitLocOpBuilder &b, tensor::ReshapeOp reshape) {
  auto list = reshape.getShape().getDefiningOp<tensor::FromElementsOp>();
  auto from = dyn_cast<RankedTensorType>(reshape.getSource().getType()),
       to = dyn_cast<RankedTensorType>(reshape.getType());
  if (!list || !from || !to || from.getRank() == 0 || to.getRank() == 0)
    return {};
  auto all = [](int64_t rank) {
    return SmallVector<ReassociationIndices>{llvm::to_vector<2>(llvm::seq(rank))};
  };
  Value flat = from.getRank() > 1
                   ? tensor::CollapseShapeOp::create(b, reshape.getSource(), all(from.getRank()))
                   : Value(reshape.getSource());
  flat = b.createOrFold<tensor::CastOp>(
      to.clone({to.hasStaticShape() ? to.getNumElements() : ShapedType::kDynamic}), flat);
  SmallVector<OpFoldResult> sizes;
  for (auto [size, stated] : llvm::zip(list.getElements(), to.getShape()))
    sizes.push_back(ShapedType::isStatic(stated)
                        ? OpFoldResult(b.getIndexAttr(stated))
                        : getValueOrCreateCastToIndexLike(b, b.getLoc(), b.getIndexType(), size));
  return to.getRank() > 1 ? tensor::ExpandShapeOp::create(b, to, flat, all(to.getRank()), sizes)
                          : flat;
}

/// As a choice between the destination and the source, padded to its size.
static Value rewrite(ImplicitLocOpBuilder &b, tensor::InsertSliceOp insert) {
  if (!insert.hasUnitStride())
    return {};
  Emitter e(b.getLoc(), insert->getBlock());
  e.setInsertionPoint(insert);
  Value source = kernel::Tensors(e).addUnits(
      insert.getSource(), llvm::to_vector_of<int64_t>(insert.getDroppedDims().set_bits()));
  auto toValue = [&](OpFoldResult index) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), index);
  };
  SmallVector<OpFoldResult> high;
  for (auto [whole, offset, size] :
       llvm::zip(tensor::getMixedSizes(b, b.getLoc(), insert.getDest()), insert.getMixedOffsets(),
                 insert.getMixedSizes()))
    high.push_back(getAsOpFoldResult(b.createOrFold<arith::SubIOp>(
        b.createOrFold<arith::SubIOp>(toValue(whole), toValue(offset)), toValue(size))));
  auto pad = [&](Value inner) -> Value {
    Value zero = arith::ConstantOp::create(b, b.getZeroAttr(getElementTypeOrSelf(inner)));
    return tensor::PadOp::create(b, Type(), inner, insert.getMixedOffsets(), high, zero);
  };
  Value isInside = kernel::createMap(b, b.getLoc(), source, [&](ValueRange) -> SmallVector<Value> {
                     return {arith::ConstantOp::create(b, b.getBoolAttr(true))};
                   }).getResult(0);
  return kernel::createMap(
             b, b.getLoc(), {pad(isInside), pad(source), insert.getDest()},
             [&](ValueRange all) -> SmallVector<Value> {
               return {arith::SelectOp::create(b, all[0], all[1], all[2])};
             },
             insert.getType().getShape())
      .getResult(0);
}

void rewriteTensorOps(func::FuncOp function) {
  // From the end, so that a reshape has left its list of sizes by the time that comes.
  SmallVector<Operation *> ops = listAmongTensors(function);
  for (Operation *op : llvm::reverse(ops)) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    Value replacement;
    if (auto reshape = dyn_cast<tensor::ReshapeOp>(op))
      replacement = rewrite(b, reshape);
    else if (auto insert = dyn_cast<tensor::InsertSliceOp>(op))
      replacement = rewrite(b, insert);
    else if (isa<tensor::FromElementsOp>(op) && op->getNumOperands() == 1)
      replacement = tensor::SplatOp::create(b, op->getOperand(0), op->getResult(0).getType());
    if (replacement)
      op->getResult(0).replaceAllUsesWith(replacement);
    if (replacement || (isa<tensor::FromElementsOp>(op) && op->use_empty()))
      op->erase();
  }
}

} // namespace kernelfuse::import
