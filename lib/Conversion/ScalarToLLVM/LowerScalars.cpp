// kernel-lower-scalars: turns arith, math, scf, vector and func into the LLVM dialect and libdevice
// calls.

#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/Emit/Emitter.h"
#include "kernelfuse/Passes.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELLOWERSCALARS
#include "kernelfuse/Passes.h.inc"

/// LLVM leaves these undefined, and hosts trap. Here a divisor that would is taken as 1.
static void guardDivision(Emitter &e, Operation *op, bool isSigned) {
  Int dividend = e(op->getOperand(0)), divisor = e(op->getOperand(1));
  Type type = op->getResult(0).getType();
  Int undefined = divisor.equals(0);
  if (isSigned)
    undefined =
        undefined | (divisor.equals(-1) &
                     dividend.equals(APInt::getSignedMinValue(getBitWidth(type)).getSExtValue()));
  op->setOperand(1, e.select(undefined, e.constant(type, 1), divisor));
}

/// By squaring. A negative exponent gives 0, unless the base is 1 or -1.
static Value expandPower(Emitter &e, Int base, Int exponent) {
  Type type = Value(base).getType();
  Values state = e.loop(e.i32(0), e.i32(getBitWidth(type)), 1,
                        {e.constant(type, 1), base, exponent}, [&](Int, ValueRange last) -> Values {
                          Int power = e(last[0]), square = e(last[1]), bits = e(last[2]);
                          return {e.select((bits & 1).equals(0), power, power * square),
                                  square * square, bits >> 1};
                        });
  return e.select((exponent < 0) & !base.equals(1) & !base.equals(-1), e.constant(type, 0),
                  state[0]);
}

/// Defines what LLVM would not, and expands what has no lowering. Gives the op's replacement, if
/// any.
static Value prepare(Emitter &e, Operation *op) {
  if (isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(op))
    guardDivision(e, op, /*isSigned=*/false);
  if (isa<arith::DivSIOp, arith::RemSIOp, arith::CeilDivSIOp, arith::FloorDivSIOp>(op))
    guardDivision(e, op, /*isSigned=*/true);
  if (isa<arith::ShLIOp, arith::ShRUIOp, arith::ShRSIOp>(op))
    op->setOperand(1, e(op->getOperand(1)) % getBitWidth(op->getResult(0).getType()));
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return LLVM::FreezeOp::create(e, e.clone(*op)->getResult(0));
  if (auto power = dyn_cast<math::IPowIOp>(op))
    return expandPower(e, e(power.getLhs()), e(power.getRhs()));
  if (auto power = dyn_cast<math::FPowIOp>(op)) {
    // In f64, which holds exponents that narrower floats would round.
    Type type = power.getType(), wide = e.getF64Type();
    Value base = type == wide ? power.getLhs() : arith::ExtFOp::create(e, wide, power.getLhs());
    Value result = math::PowFOp::create(
        e, base, arith::SIToFPOp::create(e, wide, Value(e.toBits(power.getRhs()))));
    return type == wide ? result : arith::TruncFOp::create(e, type, result);
  }
  if (auto clamp = dyn_cast<math::ClampFOp>(op))
    return arith::MaximumFOp::create(
        e, arith::MinimumFOp::create(e, clamp.getValue(), clamp.getMax()), clamp.getMin());
  return {};
}

/// libdevice's patterns, less those for ops that are instructions. Programs that use only those
/// then compile without libdevice.
static void populateLibraryCalls(const LLVMTypeConverter &converter, RewritePatternSet &patterns) {
  RewritePatternSet calls(patterns.getContext());
  populateLibDeviceConversionPatterns(converter, calls, /*benefit=*/2);
  static constexpr std::array native{
      "arith.maxnumf", "arith.minnumf",  "math.absf", "math.absi",     "math.ceil",
      "math.copysign", "math.floor",     "math.fma",  "math.isfinite", "math.isinf",
      "math.isnan",    "math.roundeven", "math.sqrt", "math.trunc"};
  for (std::unique_ptr<RewritePattern> &pattern : calls.getNativePatterns())
    if (!llvm::is_contained(native, pattern->getRootKind()->getStringRef()))
      patterns.add(std::move(pattern));
}

namespace {
struct LowerScalars : impl::KernelLowerScalarsBase<LowerScalars> {
  void runOnOperation() override {
    SmallVector<Operation *> functions;
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      functions.push_back(function);
      if (function.isExternal())
        continue;
      Emitter e(function.getLoc(), &function.front());
      function.walk([&](Operation *op) {
        if (op == function)
          return;
        e.setInsertionPoint(op);
        e.setLoc(op->getLoc());
        if (Value replacement = prepare(e, op)) {
          op->replaceAllUsesWith(ValueRange(replacement));
          op->erase();
        }
      });
    }

    LLVMTypeConverter converter(&getContext());
    SymbolTableCollection symbols;
    RewritePatternSet patterns(&getContext());
    populateLibraryCalls(converter, patterns);
    populateMathToLLVMConversionPatterns(converter, patterns);
    arith::populateCeilFloorDivExpandOpsPatterns(patterns);
    arith::populateArithToLLVMConversionPatterns(converter, patterns);
    populateVectorToLLVMConversionPatterns(converter, patterns);
    ub::populateUBToLLVMConversionPatterns(converter, patterns);
    populateSCFToControlFlowConversionPatterns(patterns);
    cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
    populateFuncToLLVMConversionPatterns(converter, patterns, &symbols);
    ConversionTarget target(getContext());
    target.addLegalDialect<LLVM::LLVMDialect>();
    target.addLegalDialect("nvvm");
    if (failed(applyFullConversion(functions, target, std::move(patterns))))
      return signalPassFailure();

    for (LLVM::LLVMFuncOp function : getOperation().getOps<LLVM::LLVMFuncOp>())
      if (function->hasAttr(plan::kernelAttrName))
        function->setAttr("nvvm.kernel", UnitAttr::get(&getContext()));
  }
};
} // namespace

} // namespace kernelfuse
