// kernel-import-ops: takes in what front ends emit in TOSA and linalg.

#include "Import.h"
#include "kernelfuse/Conversion/Import.h"
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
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

/// Only integers can be checked when arguments are bound.
static bool isOnFloats(cf::AssertOp check) { return check.getArg().getDefiningOp<arith::CmpFOp>(); }

static LogicalResult importFunction(func::FuncOp function) {
  if (failed(lowerTosa(function)))
    return failure();
  WalkResult walked = function.walk([](Operation *op) -> WalkResult {
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      return inlineResource(constant);
    auto apply = dyn_cast<affine::AffineApplyOp>(op);
    return apply ? expandAffine(apply) : success();
  });
  for (cf::AssertOp check : llvm::to_vector(function.getOps<cf::AssertOp>()))
    if (isOnFloats(check))
      check.erase();
  rewriteTensorOps(function);
  return walked.wasInterrupted() ? failure() : convertLinalg(function);
}

namespace {
struct ImportOps : impl::KernelImportOpsBase<ImportOps> {
  void runOnOperation() override {
    // Front ends leave unused globals behind, and what is not called need not be supported.
    SymbolTable symbols(getOperation());
    kernel::eraseUnreached(getOperation(), symbols);
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (failed(importFunction(function)))
        return signalPassFailure();
  }
};
} // namespace

} // namespace kernelfuse::import

bool kernelfuse::needsImport(ModuleOp module) {
  auto isForeign = [](Operation *op) {
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      return isa<DenseResourceElementsAttr>(constant.getValue());
    if (isa<linalg::TransposeOp, linalg::BroadcastOp, linalg::YieldOp>(op))
      return false;
    return isa<cf::AssertOp, tensor::FromElementsOp, tensor::InsertSliceOp>(op) ||
           llvm::is_contained({"affine", "linalg", "ml_program", "tosa"},
                              op->getName().getDialectNamespace());
  };
  return module.walk([&](Operation *op) { return WalkResult(failure(isForeign(op))); })
      .wasInterrupted();
}
