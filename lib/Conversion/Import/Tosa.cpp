// Lowers TOSA to linalg with upstream's patterns, but for the ops that those would not keep
// fusible.

#include "Import.h"
#include "Loops.h"
#include "kernelfuse/Dialect/Kernel/IR/Tensors.h"
#include "kernelfuse/Support/Status.h"

#include "mlir/Conversion/TosaToArith/TosaToArith.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

namespace kernelfuse::import {

static bool isTosa(Operation *op) { return isa_and_present<tosa::TosaDialect>(op->getDialect()); }

static LogicalResult verifySupported(Operation *op) {
  if (isa<tosa::TableOp>(op) ||
      (!op->hasTrait<OpTrait::tosa::TosaElementwiseOperator>() &&
       !isa<tosa::ArgMaxOp, tosa::CastOp, tosa::ClampOp, tosa::ConcatOp, tosa::ConstOp,
            tosa::ConstShapeOp, tosa::ErfOp, tosa::IdentityOp, tosa::MulOp, tosa::NegateOp,
            tosa::PadOp, tosa::ReduceAllOp, tosa::ReduceAnyOp, tosa::ReduceMaxOp, tosa::ReduceMinOp,
            tosa::ReduceProductOp, tosa::ReduceSumOp, tosa::ReshapeOp, tosa::ReverseOp,
            tosa::SigmoidOp, tosa::SliceOp, tosa::TanhOp, tosa::TileOp, tosa::TransposeOp>(op)))
    return refuseOp(op);
  for (TypeRange types : {TypeRange(op->getOperands()), TypeRange(op->getResults())})
    for (Type type : types) {
      auto tensor = dyn_cast<RankedTensorType>(type);
      if (!isa<tosa::shapeType>(type) &&
          (!tensor || !tensor.getElementType().isSignlessIntOrFloat()))
        return op->emitOpError() << "has the type " << type
                                 << "; use ranked tensors of floats and signless integers";
    }
  return success();
}

static void replace(PatternRewriter &rewriter, Operation *op, Value value) {
  rewriter.replaceOp(
      op, rewriter.createOrFold<tensor::CastOp>(op->getLoc(), op->getResult(0).getType(), value));
}

static LogicalResult lowerTranspose(tosa::TransposeOp op, PatternRewriter &rewriter) {
  SmallVector<int64_t> permutation(op.getPerms());
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(rewriter, op.getLoc(), op.getInput1());
  Value empty = tensor::EmptyOp::create(rewriter, op.getLoc(), applyPermutation(sizes, permutation),
                                        getElementTypeOrSelf(op.getType()));
  replace(rewriter, op,
          linalg::TransposeOp::create(rewriter, op.getLoc(), op.getInput1(), empty, permutation)
              ->getResult(0));
  return success();
}

static LogicalResult lowerConcat(tosa::ConcatOp op, PatternRewriter &rewriter) {
  replace(rewriter, op,
          tensor::ConcatOp::create(rewriter, op.getLoc(), op.getAxis(), op.getInput1()));
  return success();
}

static LogicalResult lowerReverse(tosa::ReverseOp op, PatternRewriter &rewriter) {
  Location loc = op.getLoc();
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(rewriter, loc, op.getInput1());
  SmallVector<OpFoldResult> offsets(sizes.size(), rewriter.getIndexAttr(0)),
      strides(sizes.size(), rewriter.getIndexAttr(1));
  if (sizes.empty() || getConstantIntValue(sizes[op.getAxis()]) == 0) {
    replace(rewriter, op, op.getInput1());
    return success();
  }
  offsets[op.getAxis()] = rewriter.createOrFold<arith::SubIOp>(
      loc, getValueOrCreateConstantIndexOp(rewriter, loc, sizes[op.getAxis()]),
      arith::ConstantIndexOp::create(rewriter, loc, 1));
  strides[op.getAxis()] = rewriter.getIndexAttr(-1);
  replace(rewriter, op,
          tensor::ExtractSliceOp::create(rewriter, loc, op.getInput1(), offsets, sizes, strides));
  return success();
}

/// Upstream's reshape of the copies fails where two sizes are dynamic.
static LogicalResult lowerTile(tosa::TileOp op, PatternRewriter &rewriter) {
  SmallVector<int64_t> multiples;
  if (failed(op.getConstantMultiples(multiples)) ||
      llvm::any_of(multiples, [](int64_t count) { return count < 1; }))
    return failure();
  Location loc = op.getLoc();
  Value tiled = op.getInput1();
  for (auto [d, count] : llvm::enumerate(multiples)) {
    if (count == 1)
      continue;
    SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(rewriter, loc, tiled);
    sizes.insert(sizes.begin() + d, rewriter.getIndexAttr(count));
    Value empty = tensor::EmptyOp::create(rewriter, loc, sizes, getElementTypeOrSelf(tiled));
    SmallVector<ReassociationIndices> groups(multiples.size());
    for (size_t each = 0; each < sizes.size(); ++each)
      groups[each - (each > d)].push_back(static_cast<int64_t>(each));
    tiled = tensor::CollapseShapeOp::create(
        rewriter, loc,
        linalg::BroadcastOp::create(rewriter, loc, tiled, empty, {static_cast<int64_t>(d)})
            ->getResult(0),
        groups);
  }
  replace(rewriter, op, tiled);
  return success();
}

/// Upstream keeps a flag beside the extreme, which no combiner would give. NaN is the identity of
/// the ops that ignore it.
template <typename Op, typename Pick>
static LogicalResult lowerIgnoringNaN(Op op, PatternRewriter &rewriter) {
  auto element = dyn_cast<FloatType>(getElementTypeOrSelf(op.getType()));
  auto type = cast<RankedTensorType>(op.getInput().getType());
  if (op.getNanMode() != tosa::NanPropagationMode::IGNORE || !element || type.getRank() == 0)
    return failure();
  Location loc = op.getLoc();
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(rewriter, loc, op.getInput());
  sizes[op.getAxis()] = rewriter.getIndexAttr(1);
  Value nan = arith::ConstantFloatOp::create(rewriter, loc, element,
                                             APFloat::getNaN(element.getFloatSemantics()));
  Value init = tensor::SplatOp::create(rewriter, loc, nan, sizes);
  AffineMap all = rewriter.getMultiDimIdentityMap(type.getRank());
  AffineMap kept =
      all.dropResult(op.getAxis()).insertResult(rewriter.getAffineConstantExpr(0), op.getAxis());
  SmallVector<utils::IteratorType> loops(type.getRank(), utils::IteratorType::parallel);
  loops[op.getAxis()] = utils::IteratorType::reduction;
  auto body = [](OpBuilder &builder, Location at, ValueRange both) {
    linalg::YieldOp::create(builder, at, Pick::create(builder, at, both[0], both[1]).getResult());
  };
  replace(rewriter, op,
          linalg::GenericOp::create(rewriter, loc, init.getType(), op.getInput(), init,
                                    ArrayRef{all, kept}, loops, body)
              .getResult(0));
  return success();
}

/// A dynamic size that turns out to be 1 broadcasts, as a slice with a stride of 0.
static void broadcastDynamicSizes(kernel::Tensors &t, Operation *op) {
  Emitter &e = t.e;
  MutableArrayRef<OpOperand> operands = op->getOpOperands().drop_back(isa<tosa::MulOp>(op));
  for (int64_t d : llvm::seq(kernel::getRank(op->getResult(0)))) {
    auto getStated = [&](OpOperand *operand) {
      return kernel::getShape(operand->get().getType())[d];
    };
    auto getSize = [&](OpOperand *operand) {
      return t.toIndex(tensor::getMixedSize(e, e.getLoc(), operand->get(), d));
    };
    SmallVector<OpOperand *> meeting =
        llvm::filter_to_vector(llvm::make_pointer_range(operands), [&](OpOperand *operand) {
          return kernel::getRank(operand->get()) == kernel::getRank(op->getResult(0)) &&
                 getStated(operand) != 1;
        });
    if (meeting.size() < 2)
      continue;
    Int common = getSize(*llvm::max_element(meeting, [&](OpOperand *one, OpOperand *other) {
      return getStated(one) < getStated(other);
    }));
    for (OpOperand *operand :
         ArrayRef(meeting).drop_front(common.getConstant() ? meeting.size() : 0))
      common = e(e.createOrFold<arith::MaxUIOp>(Value(common), Value(getSize(operand))));
    for (OpOperand *operand : meeting) {
      if (ShapedType::isStatic(getStated(operand)))
        continue;
      Int size = getSize(operand), isSame = size.equals(common);
      cf::AssertOp::create(e, isSame | size.equals(1),
                           concatenate("the operands differ in size on dimension ", d,
                                       "; give them one size, or 1"));
      operand->set(sliceOrRepeat(t, operand->get(), d, common, /*repeats=*/!isSame));
    }
  }
}

/// Upstream broadcasts an operand in a branch, which none needs any more.
static void removeBroadcastBranches(func::FuncOp function, const DenseSet<Operation *> &usersOwn) {
  for (Operation *op : listAmongTensors(function)) {
    auto branch = dyn_cast<scf::IfOp>(op);
    if (!branch || usersOwn.contains(branch))
      continue;
    branch.replaceAllUsesWith(branch.elseYield().getOperands());
    branch.erase();
  }
}

LogicalResult lowerTosa(func::FuncOp function) {
  bool hasTosa = false;
  WalkResult walked = function.walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    hasTosa |= isTosa(op);
    return isTosa(op) ? verifySupported(op) : success();
  });
  if (!hasTosa || walked.wasInterrupted())
    return failure(walked.wasInterrupted());

  DenseSet<Operation *> usersOwn;
  Emitter e(function.getLoc(), &function.front());
  kernel::Tensors t(e);
  for (Operation *op : listAmongTensors(function)) {
    if (isa<scf::IfOp>(op))
      usersOwn.insert(op);
    e.setInsertionPoint(op);
    e.setLoc(op->getLoc());
    if (isTosa(op) && !isa<tosa::NegateOp>(op) &&
        (op->hasTrait<OpTrait::tosa::TosaElementwiseOperator>() || isa<tosa::MulOp>(op)))
      broadcastDynamicSizes(t, op);
  }
  TypeConverter types;
  tosa::populateTosaTypeConversion(types);
  RewritePatternSet patterns(function.getContext());
  tosa::populateTosaToLinalgConversionPatterns(types, &patterns);
  tosa::populateTosaToTensorConversionPatterns(types, &patterns);
  tosa::populateTosaToArithConversionPatterns(&patterns);
  tosa::populateTosaRescaleToArithConversionPatterns(&patterns);
  constexpr int first = 10;
  patterns.add(lowerTranspose, first)
      .add(lowerConcat, first)
      .add(lowerReverse, first)
      .add(lowerTile, first)
      .add(lowerIgnoringNaN<tosa::ReduceMaxOp, arith::MaxNumFOp>, first)
      .add(lowerIgnoringNaN<tosa::ReduceMinOp, arith::MinNumFOp>, first);
  ConversionTarget target(*function.getContext());
  target.markUnknownOpDynamicallyLegal(
      [](Operation *op) { return !isTosa(op) || isa<tosa::ConstShapeOp>(op); });
  if (failed(applyPartialConversion(function, target, std::move(patterns))))
    return failure();
  function.walk([](tosa::ConstShapeOp shape) {
    if (shape.use_empty())
      shape.erase();
  });
  removeBroadcastBranches(function, usersOwn);
  return success();
}

} // namespace kernelfuse::import
