// Checks that a module holds only what the language has, within its limits.

#include "Language.h"

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Support/Limits.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace kernelfuse::kernel {

static bool isTensor(Type type) { return isa<TensorType>(type); }

static LogicalResult verifyTensorTypes(Operation *op, TypeRange types) {
  for (Type type : llvm::make_filter_range(types, isTensor)) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tensor || tensor.getEncoding() || !isElementType(tensor.getElementType()))
      return emitError(op->getLoc())
             << type << " is not supported; use a ranked tensor of " << elementTypeNames;
    if (tensor.getRank() > maxRank)
      return emitError(op->getLoc())
             << type << " has rank " << tensor.getRank() << ", and the limit is " << maxRank
             << "; collapse some dimensions";
  }
  return success();
}

static LogicalResult verifySignature(func::FuncOp program) {
  for (ArrayRef<Type> types : {program.getArgumentTypes(), program.getResultTypes()})
    for (Type type : types)
      if (!isTensor(type) && !isElementType(type))
        return emitError(program.getLoc()) << "a program cannot take or return " << type
                                           << "; use tensors and scalars of " << elementTypeNames;
  DenseSet<int64_t> aliased;
  for (auto [number, type] : llvm::enumerate(program.getArgumentTypes())) {
    Attribute alias = program.getArgAttr(number, aliasAttrName);
    if (!alias)
      continue;
    auto integer = dyn_cast<IntegerAttr>(alias);
    int64_t result = integer ? integer.getValue().trySExtValue().value_or(-1) : -1;
    if (result < 0 || result >= program.getNumResults() || !isTensor(type) ||
        program.getResultTypes()[result] != type || !aliased.insert(result).second)
      return emitError(program.getLoc()) << "argument " << number << " has kernel.alias = " << alias
                                         << "; it must number a tensor result of the same type, "
                                            "which no other argument names";
  }
  return success();
}

static LogicalResult verifyStateWidth(Operation *op) {
  SetVector<Value> outside;
  getUsedValuesDefinedAbove(op->getRegion(0), outside);
  int64_t width = op->getNumResults() + llvm::count_if(outside, [](Value value) {
                    return !matchPattern(value, m_Constant());
                  });
  if (width > maxStateWidth)
    return emitError(op->getLoc())
           << "this state has " << width << " values, counting the scalars that its "
           << "body uses from outside, and the limit is " << maxStateWidth << "; split it";
  return success();
}

/// An op directly in a function that works on tensors.
static LogicalResult verifyProgramOp(Operation *op) {
  if (failed(verifyTensorTypes(op, op->getResultTypes())))
    return failure();
  if (!op->isRegistered())
    return op->emitOpError("is not a known op");
  if (isa<ScanOp, ReduceOp>(op))
    return verifyStateWidth(op);
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    std::optional<int64_t> index = dim.getConstantIndex();
    if (!index || *index < 0 || *index >= std::ssize(getShape(dim.getSource().getType())))
      return op->emitOpError("needs a constant index below the tensor's rank");
    return success();
  }
  if (auto pad = dyn_cast<tensor::PadOp>(op))
    return success(llvm::all_of(pad.getBody()->without_terminator(), [](Operation &inner) {
      return succeeded(verifyScalarOp(&inner));
    }));
  if (isa<RecurOp, VjpOp, JvpOp>(op))
    return success(llvm::all_of(op->getRegion(0).front(), [](Operation &inner) {
      return succeeded(verifyProgramOp(&inner));
    }));
  if (isa<IndexedOpInterface, StopGradientOp, YieldOp, cf::AssertOp, func::CallOp, func::ReturnOp>(
          op))
    return success();
  if (auto extract = dyn_cast<tensor::ExtractOp>(op);
      extract && extract.getIndices().empty() &&
      llvm::all_of(op->getUsers(), llvm::IsaPred<func::ReturnOp, cf::AssertOp>))
    return success();
  if (llvm::none_of(op->getResultTypes(), isTensor) &&
      llvm::none_of(op->getOperandTypes(), isTensor) &&
      (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) || isa<scf::IfOp>(op)))
    return verifyScalarOp(op);
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    if (!isa<DenseIntOrFPElementsAttr>(constant.getValue()))
      return op->emitOpError("has a value that is not supported; write it as dense<...>");
    return success();
  }
  if (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
      op->hasTrait<OpTrait::Elementwise>())
    return success();
  if (llvm::is_contained({"linalg", "tosa"}, op->getName().getDialectNamespace()))
    return op->emitOpError("is not in the language; run --kernel-import-ops first");
  return op->emitOpError("is not supported in a program; use kernel ops, arith, math, and the "
                         "tensor and linalg views that docs/language.md lists");
}

namespace {
/// Walks the call graph from the programs, and checks each function once.
class CallGraphVerifier {
public:
  explicit CallGraphVerifier(ModuleOp module) : symbols(module) {}

  LogicalResult verify(func::FuncOp function, int64_t depth);

  DenseSet<Operation *> onTensors;

private:
  LogicalResult verifyCall(func::CallOp call, int64_t depth);
  LogicalResult verifyDerivatives(func::FuncOp function) const;

  /// What a function comes to when its calls are inlined. `operations` is -1 until it is known.
  struct Size {
    int64_t operations = -1, depth = 0;
  };
  SymbolTable symbols;
  DenseMap<Operation *, Size> sizes;
};
} // namespace

LogicalResult CallGraphVerifier::verifyCall(func::CallOp call, int64_t depth) {
  auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
  auto known = sizes.find(callee);
  if (known != sizes.end() && known->second.operations < 0)
    return emitError(call.getLoc())
           << "'" << call.getCallee() << "' calls itself, and recursion is not supported";
  if (depth + (known == sizes.end() ? 1 : known->second.depth + 1) > maxNesting)
    return emitError(call.getLoc())
           << "calls nest deeper than the limit of " << maxNesting << "; inline some of them";
  if (failed(verify(callee, depth + 1)))
    return failure();
  if (onTensors.contains(callee) && !isAmongTensors(call))
    return emitError(call.getLoc())
           << "'" << call.getCallee() << "' works on tensors, so a body cannot call it";
  return success();
}

LogicalResult CallGraphVerifier::verifyDerivatives(func::FuncOp function) const {
  Attribute declared = function->getAttr(derivativesAttrName);
  auto isAlike = [&](Attribute entry) {
    auto name = dyn_cast<FlatSymbolRefAttr>(entry);
    auto slope = name ? symbols.lookup<func::FuncOp>(name.getValue()) : nullptr;
    return slope && slope.getFunctionType() == function.getFunctionType();
  };
  auto slopes = dyn_cast_if_present<ArrayAttr>(declared);
  int64_t floats = llvm::count_if(function.getArgumentTypes(), llvm::IsaPred<FloatType>);
  if (!declared || (slopes && std::ssize(slopes) == floats && llvm::all_of(slopes, isAlike) &&
                    function.getNumResults() == 1 && isa<FloatType>(function.getResultTypes()[0]) &&
                    llvm::none_of(function.getArgumentTypes(), isTensor)))
    return success();
  for (Attribute entry : slopes ? slopes.getValue() : ArrayRef<Attribute>())
    if (!isAlike(entry))
      return emitError(function.getLoc())
             << "the derivative " << entry << " of '" << function.getName()
             << "' is no function of the type " << function.getFunctionType() << "; define it so";
  return emitError(function.getLoc())
         << "'" << function.getName() << "' has " << derivativesAttrName << " = " << declared
         << "; it must take scalars and give one float, and list a function of its own type for "
            "each of its "
         << floats << " float argument(s)";
}

LogicalResult CallGraphVerifier::verify(func::FuncOp function, int64_t depth) {
  if (!sizes.try_emplace(function).second)
    return success();
  if (failed(verifyDerivatives(function)))
    return failure();
  if (function.isExternal()) {
    sizes[function] = {0, 0};
    if (llvm::all_of(function.getArgumentTypes(), isElementType) && function.getNumResults() <= 1 &&
        llvm::all_of(function.getResultTypes(), isElementType))
      return success();
    return emitError(function.getLoc())
           << "extern '" << function.getName() << "' must take scalars, and return at most one";
  }
  if (!function.getBody().hasOneBlock())
    return emitError(function.getLoc(),
                     "a function must be one block; use scf.if in a body to branch");

  Size size{0, 0};
  bool usesTensors = llvm::any_of(function.getArgumentTypes(), isTensor);
  WalkResult walked = function.getBody().walk([&](Operation *op) -> WalkResult {
    ++size.operations;
    usesTensors |= llvm::any_of(op->getResultTypes(), isTensor) || isa<cf::AssertOp>(op);
    if (auto call = dyn_cast<func::CallOp>(op)) {
      if (failed(verifyCall(call, depth)))
        return WalkResult::interrupt();
      Operation *callee = symbols.lookup(call.getCallee());
      usesTensors |= onTensors.contains(callee);
      size.operations += sizes[callee].operations;
      size.depth = std::max(size.depth, sizes[callee].depth + 1);
    }
    if (size.operations > maxOperations)
      return emitError(function.getLoc())
             << "'" << function.getName() << "' has more than the limit of " << maxOperations
             << " operations once calls are inlined; split it";
    return WalkResult::advance();
  });
  if (walked.wasInterrupted())
    return failure();
  sizes[function] = size;
  if (usesTensors)
    onTensors.insert(function);
  return success(succeeded(verifyTensorTypes(function, function.getArgumentTypes())) &&
                 llvm::all_of(function.front(),
                              [](Operation &op) { return succeeded(verifyProgramOp(&op)); }));
}

LogicalResult verifySteps(func::FuncOp program) {
  return failure(program
                     .walk([](Operation *op) -> WalkResult {
                       if (isa<CompactOp, RecurOp>(op) && op->getParentOfType<RecurOp>())
                         return op->emitOpError(
                             "is not supported in a step; do that before or after the loop");
                       return WalkResult::advance();
                     })
                     .wasInterrupted());
}

FailureOr<DenseSet<Operation *>> verifyLanguage(ModuleOp module, ArrayRef<func::FuncOp> programs) {
  CallGraphVerifier verifier(module);
  for (func::FuncOp program : programs)
    if (failed(verifySignature(program)) || failed(verifier.verify(program, 0)))
      return failure();
  return std::move(verifier.onTensors);
}

} // namespace kernelfuse::kernel
