// kernel-import-ops: takes in what front ends emit in StableHLO, TOSA and linalg.

#include "Import.h"
#include "kernelfuse/Conversion/Import.h"
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELIMPORTOPS
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::import {

/// Front ends keep a model's weights in resources.
static LogicalResult inlineResource(arith::ConstantOp constant) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(constant.getValue());
  if (!resource || !kernel::isElementType(resource.getElementType()))
    return success();
  ShapedType type = resource.getType();
  ArrayRef<char> bytes = resource.getData();
  bool isSplat = false;
  if (type.getElementType().isInteger(1) && std::ssize(bytes) == type.getNumElements())
    constant.setValueAttr(DenseElementsAttr::get(
        type, llvm::map_to_vector(bytes, [](char byte) { return byte != 0; })));
  else if (!type.getElementType().isInteger(1) &&
           DenseElementsAttr::isValidRawBuffer(type, bytes, isSplat))
    constant.setValueAttr(DenseElementsAttr::getFromRawBuffer(type, bytes));
  else
    return constant.emitOpError(
        "has a resource that is missing or of the wrong size; export the model with its weights");
  return success();
}

static LogicalResult expandAffine(affine::AffineApplyOp apply) {
  OpBuilder builder(apply);
  auto values =
      affine::expandAffineMap(builder, apply.getLoc(), apply.getAffineMap(), apply.getOperands());
  if (!values)
    return failure();
  apply->replaceAllUsesWith(*values);
  apply.erase();
  return success();
}

SmallVector<Operation *> listAmongTensors(func::FuncOp function) {
  SmallVector<Operation *> ops;
  function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    ops.push_back(op);
    return isa<scf::ForOp, kernel::RecurOp, kernel::VjpOp, kernel::JvpOp>(op)
               ? WalkResult::advance()
               : WalkResult::skip();
  });
  return ops;
}

static LogicalResult importFunction(func::FuncOp function) {
  if (failed(lowerTosa(function)))
    return failure();
  WalkResult walked = function.walk([](Operation *op) -> WalkResult {
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      return inlineResource(constant);
    auto apply = dyn_cast<affine::AffineApplyOp>(op);
    return apply ? expandAffine(apply) : success();
  });
  if (walked.wasInterrupted() || failed(convertForLoops(function)))
    return failure();
  rewriteTensorOps(function);
  return failed(convertLinalg(function)) ? failure() : liftScalars(function);
}

namespace {
struct ImportOps : impl::KernelImportOpsBase<ImportOps> {
  void runOnOperation() override {
    if (failed(importOps(getOperation())))
      signalPassFailure();
  }
};
} // namespace

} // namespace kernelfuse::import

LogicalResult kernelfuse::importOps(ModuleOp module) {
  // Front ends leave unused globals behind, and what is not called need not be supported.
  SymbolTable symbols(module);
  kernel::eraseUnreached(module, symbols);
  if (failed(import::convertStableHlo(module)))
    return failure();
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    if (function.getBody().hasOneBlock() && failed(import::importFunction(function)))
      return failure();
  return success();
}

bool kernelfuse::needsImport(ModuleOp module) {
  auto isForeign = [](Operation *op) {
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      return isa<DenseResourceElementsAttr>(constant.getValue());
    if (auto extract = dyn_cast<tensor::ExtractOp>(op))
      return !extract.getIndices().empty() ||
             !llvm::all_of(op->getUsers(), llvm::IsaPred<func::ReturnOp>);
    if (isa<linalg::TransposeOp, linalg::BroadcastOp, linalg::YieldOp>(op))
      return false;
    return isa<cf::AssertOp, scf::ForOp, tensor::FromElementsOp, tensor::InsertOp,
               tensor::InsertSliceOp>(op) ||
           llvm::is_contained({"affine", "chlo", "linalg", "ml_program", "stablehlo", "tosa"},
                              op->getName().getDialectNamespace());
  };
  return module.walk([&](Operation *op) { return WalkResult(failure(isForeign(op))); })
      .wasInterrupted();
}
