// kernel-call-vector-math: turns math functions into calls of SLEEF, and 16-bit arithmetic into
// f32.

#include "kernelfuse/Dialect/Kernel/IR/ModuleTarget.h"
#include "kernelfuse/Dialect/Plan/IR/CpuGrid.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

#include <numbers>

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELCALLVECTORMATH
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::cpu {

static bool isHalf(Type type) { return isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(type)); }

static Type toF32(Type type) {
  Type wide = Float32Type::get(type.getContext());
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(wide) : wide;
}

/// One operation in f32, rounded again, gives what it would in 16 bits. A fused one does not.
static void widenHalves(Emitter &e, Operation *op) {
  if (!isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
      isa<arith::BitcastOp, arith::ConstantOp, arith::SelectOp, arith::TruncFOp, math::FmaOp>(op) ||
      (isa<arith::ExtFOp>(op) && getBitWidth(op->getResult(0).getType()) == 32))
    return;
  e.setInsertionPoint(op);
  for (OpOperand &operand : op->getOpOperands())
    if (Type type = operand.get().getType(); isHalf(type))
      operand.set(arith::ExtFOp::create(e, toF32(type), operand.get()));
  e.setInsertionPointAfter(op);
  for (Value result : op->getResults())
    if (Type type = result.getType(); isHalf(type)) {
      result.setType(toF32(type));
      auto rounded = arith::TruncFOp::create(e, type, result);
      result.replaceAllUsesExcept(rounded, rounded);
    }
}

namespace {
class Library {
public:
  Library(Emitter &e, SymbolTable &symbols, const InstructionSet &set)
      : e(e), symbols(symbols), set(set) {}

  /// Gives what replaces the op, if anything does.
  Value lower(Operation *op);

private:
  Value number(Type type, double value);
  Value times(Value x, double factor) {
    return arith::MulFOp::create(e, x, number(x.getType(), factor));
  }
  Value plus(Value x, double term) {
    return arith::AddFOp::create(e, x, number(x.getType(), term));
  }
  Int exceeds(Value x, double limit);
  Value expandExp(Value x);
  Value callWithinRange(Operation *op);
  Value call(StringRef function, int accuracy, ValueRange operands);
  Value callOnRegister(StringRef function, int accuracy, ValueRange operands);

  Emitter &e;
  SymbolTable &symbols;
  const InstructionSet &set;
};
} // namespace

Value Library::number(Type type, double value) {
  FloatAttr scalar = e.getFloatAttr(getElementTypeOrSelf(type), value);
  auto vector = dyn_cast<VectorType>(type);
  return vector ? e.constant(DenseElementsAttr::get(vector, scalar)) : e.constant(scalar);
}

Value Library::callOnRegister(StringRef function, int accuracy, ValueRange operands) {
  auto type = cast<VectorType>(operands.front().getType());
  std::string name =
      concatenate("Sleef_", function.str(), type.getElementType().isF32() ? "f" : "d",
                  type.getNumElements(), "_u", accuracy, set.mathSuffix.str());
  auto declared = symbols.lookup<LLVM::LLVMFuncOp>(name);
  if (!declared) {
    OpBuilder detached(e.getContext());
    declared = LLVM::LLVMFuncOp::create(
        detached, e.getLoc(), name,
        LLVM::LLVMFunctionType::get(type, llvm::to_vector(operands.getTypes())));
    auto never = LLVM::ModRefInfo::NoModRef;
    declared.setMemoryEffectsAttr(
        LLVM::MemoryEffectsAttr::get(e.getContext(), SmallVector(6, never)));
    declared.setNoUnwind(true);
    declared.setWillReturn(true);
    symbols.insert(declared);
  }
  return LLVM::CallOp::create(e, declared, operands).getResult();
}

Value Library::call(StringRef function, int accuracy, ValueRange operands) {
  Type type = operands.front().getType();
  int64_t held = set.vectorBytes * 8 / getBitWidth(type);
  auto vector = dyn_cast<VectorType>(type);
  auto callOn = [&](function_ref<Value(Value)> cut) {
    return call(function, accuracy, llvm::map_to_vector(operands, cut));
  };
  if (!vector)
    return vector::ExtractOp::create(e, callOn([&](Value operand) -> Value {
                                       return vector::BroadcastOp::create(
                                           e, VectorType::get(held, type), operand);
                                     }),
                                     0);
  int64_t count = vector.getNumElements();
  if (count == held)
    return callOnRegister(function, accuracy, operands);
  auto shuffle = [&](Value one, Value other, int64_t from, int64_t length) -> Value {
    auto wrap = [&](int64_t lane) {
      return lane % (2 * cast<VectorType>(one.getType()).getNumElements());
    };
    return vector::ShuffleOp::create(e, one, other,
                                     llvm::map_to_vector(llvm::seq(from, from + length), wrap));
  };
  int64_t part = count > held ? count / 2 : held;
  Value low = callOn([&](Value operand) { return shuffle(operand, operand, 0, part); });
  Value high = count < held
                   ? low
                   : callOn([&](Value operand) { return shuffle(operand, operand, part, part); });
  return shuffle(low, high, 0, count);
}

Int Library::exceeds(Value x, double limit) {
  return e(arith::CmpFOp::create(e, arith::CmpFPredicate::OGT, math::AbsFOp::create(e, x),
                                 number(x.getType(), limit)));
}

/// MLIR's expansion spares the call, but fails at both ends of the range. There the operand moves
/// by a number whose exponentials are nearly exact in f32.
Value Library::expandExp(Value x) {
  constexpr double shift = 31;
  Int isEnd = exceeds(x, 87),
      isLow = e(arith::CmpFOp::create(e, arith::CmpFPredicate::OLT, x, number(x.getType(), 0)));
  auto either = [&](double low, double high) -> Value {
    return e.select(isLow, number(x.getType(), low), number(x.getType(), high));
  };
  Value y = math::ExpOp::create(
      e, Value(e.select(isEnd, arith::AddFOp::create(e, x, either(shift, -shift)), x)));
  return e.select(isEnd, arith::MulFOp::create(e, y, either(std::exp(-shift), std::exp(shift))), y);
}

/// SLEEF's forms of these overflow early. So a large operand is made smaller, by an identity that
/// holds for such operands.
Value Library::callWithinRange(Operation *op) {
  Value x = op->getOperand(0);
  bool grows = isa<math::CoshOp, math::SinhOp>(op), isLog = isa<math::Log1pOp>(op);
  Int isLarge = exceeds(x, !grows ? 0x1p60 : getBitWidth(x.getType()) == 32 ? 88 : 709);
  Value smaller = times(x, 0.5);
  if (!grows && !isLog)
    smaller =
        math::CopySignOp::create(e, math::SqrtOp::create(e, math::AbsFOp::create(e, smaller)), x);
  else if (isLog)
    smaller = times(x, 0x1p-8);
  Value y = call(op->getName().stripDialect(), 10, Value(e.select(isLarge, smaller, x)));
  Value larger = isLog ? plus(y, 8 * std::numbers::ln2) : times(y, 2);
  if (grows)
    larger = arith::MulFOp::create(e, larger, math::AbsFOp::create(e, y));
  return e.select(isLarge, larger, y);
}

/// x86 gives the second operand for a NaN and for two zeros. Both orders together tell all, in half
/// the instructions that LLVM takes.
static Value findExtreme(Emitter &e, Value a, Value b, bool isMaximum) {
  Type type = a.getType(),
       integer = cast<VectorType>(type).clone(e.getIntegerType(getBitWidth(type)));
  auto choose = [&](Value x, Value y) {
    auto predicate = isMaximum ? arith::CmpFPredicate::OGT : arith::CmpFPredicate::OLT;
    return e(arith::BitcastOp::create(
        e, integer, Value(e.select(e(arith::CmpFOp::create(e, predicate, x, y)), x, y))));
  };
  Int one = choose(a, b), other = choose(b, a), either = one | other;
  int64_t sign = APInt::getSignMask(getBitWidth(type)).getSExtValue();
  return arith::BitcastOp::create(e, type,
                                  Value(isMaximum ? either ^ ((one ^ other) & sign) : either));
}

Value Library::lower(Operation *op) {
  if (isa<arith::MaximumFOp, arith::MinimumFOp>(op) && isa<VectorType>(op->getResult(0).getType()))
    return findExtreme(e, op->getOperand(0), op->getOperand(1), isa<arith::MaximumFOp>(op));
  if (!plan::isLibraryMath(op) && !isa<math::RsqrtOp>(op))
    return {};
  Value x = op->getOperand(0);
  if (isa<math::RsqrtOp>(op))
    return arith::DivFOp::create(e, number(x.getType(), 1), math::SqrtOp::create(e, x));
  if (isa<math::ExpOp>(op) && getBitWidth(x.getType()) == 32 && set.hasFma)
    return expandExp(x);
  if (isa<math::AcoshOp, math::AsinhOp, math::CoshOp, math::Log1pOp, math::SinhOp>(op))
    return callWithinRange(op);
  // In tenths of a unit in the last place.
  bool mayApproximate =
      bitEnumContainsAll(cast<arith::ArithFastMathInterface>(op).getFastMathFlagsAttr().getValue(),
                         arith::FastMathFlags::afn);
  int accuracy = isa<math::ErfcOp>(op)                                  ? 15
                 : mayApproximate && isa<math::LogOp, math::TanhOp>(op) ? 35
                                                                        : 10;
  return call(isa<math::PowFOp>(op) ? "pow" : op->getName().stripDialect(), accuracy,
              op->getOperands());
}

namespace {
struct CallVectorMath : impl::KernelCallVectorMathBase<CallVectorMath> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<const InstructionSet *> set = requireInstructionSet(getOperation(), isa);
    if (failed(set))
      return signalPassFailure();
    SymbolTable symbols(getOperation());
    for (func::FuncOp function : llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (function.isExternal())
        continue;
      SmallVector<Operation *> ops;
      function.getBody().walk([&](Operation *op) { ops.push_back(op); });
      Emitter e(function.getLoc(), &function.front());
      Library library(e, symbols, **set);
      for (Operation *op : ops) {
        e.setLoc(op->getLoc());
        widenHalves(e, op);
        e.setInsertionPoint(op);
        if (Value replacement = library.lower(op)) {
          op->replaceAllUsesWith(ValueRange(replacement));
          op->erase();
        }
      }
    }
    RewritePatternSet patterns(&getContext());
    arith::populateExpandBFloat16Patterns(patterns);
    populateMathPolynomialApproximationPatterns(
        patterns, [](StringRef name) { return name == math::ExpOp::getOperationName(); });
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace

} // namespace kernelfuse::cpu
