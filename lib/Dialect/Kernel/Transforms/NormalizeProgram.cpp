// kernel-normalize-program: one function per program, in which only kernel ops compute on tensors.

#include "Language.h"
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Derivatives.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELNORMALIZEPROGRAM
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::kernel {

static Operation *convertToMap(OpBuilder &builder, Operation *op) {
  auto compute = [&](ValueRange elements) {
    Operation *scalar = builder.clone(*op);
    scalar->setOperands(elements);
    for (Value result : scalar->getResults())
      result.setType(cast<TensorType>(result.getType()).getElementType());
    return SmallVector<Value>(scalar->getResults());
  };
  return createMap(builder, op->getLoc(), op->getOperands(), compute,
                   getShape(op->getResult(0).getType()));
}

/// Makes a tree of a wide concatenation, as fusion can only split between ops.
static Operation *narrowConcat(OpBuilder &builder, tensor::ConcatOp concat) {
  constexpr size_t width = 4;
  if (concat.getInputs().size() <= width)
    return nullptr;
  SmallVector<Value> parts(concat.getInputs());
  while (parts.size() > width) {
    SmallVector<Value> joined;
    for (size_t i = 0; i < parts.size(); i += width)
      joined.push_back(tensor::ConcatOp::create(builder, concat.getLoc(), concat.getDim(),
                                                ArrayRef(parts).drop_front(i).take_front(width)));
    parts = std::move(joined);
  }
  return tensor::ConcatOp::create(builder, concat.getLoc(), concat.getType(), concat.getDim(),
                                  parts);
}

/// The op that takes the place of `op`, if it needs one.
static Operation *normalize(OpBuilder &builder, Operation *op) {
  if (op->getNumResults() == 0 || !isa<TensorType>(op->getResult(0).getType()))
    return nullptr;
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  auto splat = [&](TypedAttr value, ValueRange sizes) {
    Value scalar = arith::ConstantOp::create(builder, op->getLoc(), value);
    return tensor::SplatOp::create(builder, op->getLoc(), scalar, type, sizes);
  };
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    auto values = cast<DenseElementsAttr>(constant.getValue());
    if (values.empty())
      return splat(builder.getZeroAttr(type.getElementType()), {});
    return values.isSplat() ? splat(values.getSplatValue<TypedAttr>(), {}) : nullptr;
  }
  if (auto concat = dyn_cast<tensor::ConcatOp>(op))
    return narrowConcat(builder, concat);
  return op->hasTrait<OpTrait::Elementwise>() ? convertToMap(builder, op) : nullptr;
}

/// A result may be the element of a tensor of rank 0, and so may what is asserted, but nothing
/// else.
static LogicalResult returnTensors(func::FuncOp program) {
  Operation *returns = &program.front().back();
  OpBuilder builder(returns);
  for (OpOperand &operand : returns->getOpOperands()) {
    Value value = operand.get();
    if (auto extract = value.getDefiningOp<tensor::ExtractOp>())
      operand.set(extract.getTensor());
    else if (!isa<TensorType>(value.getType()))
      operand.set(tensor::SplatOp::create(builder, value.getLoc(), value,
                                          RankedTensorType::get({}, value.getType())));
  }
  program.setType(builder.getFunctionType(program.getArgumentTypes(), returns->getOperandTypes()));
  return failure(program
                     .walk([](tensor::ExtractOp extract) -> WalkResult {
                       if (!llvm::all_of(extract->getUsers(), getAsserted))
                         return extract.emitOpError("may only give a result of a program; return "
                                                    "the tensor, as kernel.map can take it");
                       if (extract.use_empty())
                         extract.erase();
                       return WalkResult::advance();
                     })
                     .wasInterrupted());
}

/// The ops of a program, with those in its derivatives and its steps.
static SmallVector<Operation *> listOps(func::FuncOp program) {
  SmallVector<Operation *> ops;
  program.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    ops.push_back(op);
    return isa<RecurOp, VjpOp, JvpOp>(op) ? WalkResult::advance() : WalkResult::skip();
  });
  return ops;
}

LogicalResult expandPrograms(ModuleOp module, ArrayRef<func::FuncOp> programs) {
  FailureOr<DenseSet<Operation *>> inlined = verifyLanguage(module, programs);
  if (failed(inlined))
    return failure();
  // A program stops being a function, so other programs cannot go on calling it.
  inlined->insert_range(programs);
  SymbolTable symbols(module);
  for (func::FuncOp program : programs) {
    SmallVector<func::CallOp> calls;
    for (Operation *op : listOps(program))
      if (auto call = dyn_cast<func::CallOp>(op))
        calls.push_back(call);
    inlineCalls(std::move(calls), symbols,
                [&](func::CallOp, func::FuncOp callee) { return inlined->contains(callee); });
  }
  for (func::FuncOp program : programs) {
    for (Operation *op : listOps(program)) {
      OpBuilder builder(op);
      if (Operation *replacement = normalize(builder, op)) {
        op->replaceAllUsesWith(replacement);
        op->erase();
      }
    }
    if (failed(returnTensors(program)) || failed(verifySteps(program)))
      return failure();
    hoistAssertions(program);
    FailureOr<bool> hasGrown = expandDerivatives(program, symbols);
    if (failed(hasGrown) || (*hasGrown && failed(verifyLanguage(module, program))))
      return failure();
  }
  return success();
}

LogicalResult normalizePrograms(ModuleOp module) {
  if (failed(expandPrograms(module, getPrograms(module))))
    return failure();
  llvm::for_each(getPrograms(module), returnAssertions);
  module.walk([](Operation *op) {
    if (isa<func::FuncOp>(op))
      op->removeAttr(derivativesAttrName);
    if (auto stop = dyn_cast<StopGradientOp>(op)) {
      stop.replaceAllUsesWith(stop.getInput());
      stop.erase();
    }
  });
  SymbolTable symbols(module);
  eraseUnreached(module, symbols);
  return success();
}

namespace {
struct NormalizeProgram : impl::KernelNormalizeProgramBase<NormalizeProgram> {
  void runOnOperation() override {
    if (failed(normalizePrograms(getOperation())))
      signalPassFailure();
  }
};
} // namespace

} // namespace kernelfuse::kernel
