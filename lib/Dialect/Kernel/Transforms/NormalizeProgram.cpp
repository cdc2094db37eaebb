// kernel-normalize-program: one function per program, in which only kernel ops compute on tensors.

#include "Language.h"
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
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

static void returnTensors(func::FuncOp program) {
  Operation *returns = &program.front().back();
  OpBuilder builder(returns);
  for (OpOperand &operand : returns->getOpOperands())
    if (Value value = operand.get(); !isa<TensorType>(value.getType()))
      operand.set(tensor::SplatOp::create(builder, value.getLoc(), value,
                                          RankedTensorType::get({}, value.getType())));
  program.setType(builder.getFunctionType(program.getArgumentTypes(), returns->getOperandTypes()));
}

LogicalResult normalizePrograms(ModuleOp module) {
  SmallVector<func::FuncOp> programs = getPrograms(module);
  FailureOr<DenseSet<Operation *>> inlined = verifyLanguage(module, programs);
  if (failed(inlined))
    return failure();
  // A program stops being a function, so other programs cannot go on calling it.
  inlined->insert_range(programs);
  SymbolTable symbols(module);
  for (func::FuncOp program : programs)
    inlineCalls(llvm::to_vector(program.getOps<func::CallOp>()), symbols,
                [&](func::CallOp, func::FuncOp callee) { return inlined->contains(callee); });
  eraseUnreached(module, symbols);
  for (func::FuncOp program : programs) {
    for (Operation &op : llvm::make_early_inc_range(program.front())) {
      OpBuilder builder(&op);
      if (Operation *replacement = normalize(builder, &op)) {
        op.replaceAllUsesWith(replacement);
        op.erase();
      }
    }
    returnTensors(program);
  }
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
