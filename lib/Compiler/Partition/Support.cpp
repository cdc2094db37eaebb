// An op is supported if the compiler takes a program that holds it alone. So the importer and the
// language are the only rules, and their errors are the reasons.

#include "Support.h"

#include "kernelfuse/Conversion/Import.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/IR/UsedValues.h"
#include "kernelfuse/Passes.h"
#include "kernelfuse/Support/Limits.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace kernelfuse::partition {

/// These bound what each program copies, which keeps the pass linear and artifacts small.
static constexpr int mostCopiedOps = 64, mostCopiedElements = 1024;

static bool isTensor(Type type) { return isa<TensorType>(type); }

static bool isCheap(Operation *op) {
  if (op->getNumResults() != 1)
    return false;
  Type type = op->getResult(0).getType();
  StringRef name = op->getName().getStringRef();
  if (llvm::is_contained({"arith.constant", "tosa.const", "tosa.const_shape", "stablehlo.constant"},
                         name)) {
    auto dense = op->getAttrOfType<ElementsAttr>(name.starts_with("tosa") ? "values" : "value");
    return dense ? dense.isSplat() || dense.size() <= mostCopiedElements
                 : kernel::isElementType(type);
  }
  if (isa<tensor::DimOp, tensor::EmptyOp, tensor::SplatOp, linalg::FillOp, affine::AffineApplyOp>(
          op))
    return true;
  // As the sizes of a reshape.
  if (isa<tensor::FromElementsOp>(op))
    return llvm::all_of(op->getUsers(), llvm::IsaPred<tensor::ReshapeOp>);
  // A size can come from no float, so such an integer is passed in.
  return isa_and_present<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
         kernel::isElementType(type) &&
         llvm::all_of(op->getOperandTypes(), kernel::isElementType) &&
         (isa<FloatType>(type) || llvm::none_of(op->getOperandTypes(), llvm::IsaPred<FloatType>));
}

static bool isView(Operation *op) {
  return isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ExtractSliceOp,
             tensor::ReshapeOp>(op) ||
         llvm::is_contained({"tosa.reshape", "tosa.identity", "stablehlo.reshape"},
                            op->getName().getStringRef());
}

void Support::collect(Operation *op, SetVector<Operation *> &copies,
                      SetVector<Value> &inputs) const {
  for (Value used : getUsedValues(op)) {
    if (!isCopied(used)) {
      inputs.insert(used);
    } else if (!copies.contains(used.getDefiningOp())) {
      collect(used.getDefiningOp(), copies, inputs);
      copies.insert(used.getDefiningOp());
    }
  }
}

SmallVector<Operation *> listSymbols(ArrayRef<Operation *> ops, const SymbolTable &from) {
  SetVector<Operation *> needed(llvm::from_range, ops);
  kernel::addReached(needed, from);
  return llvm::to_vector(llvm::drop_begin(needed, ops.size()));
}

void copySymbols(Operation *op, const SymbolTable &from, ModuleOp to) {
  for (Operation *symbol : listSymbols(op, from)) {
    to.push_back(symbol->clone());
    SymbolTable::setSymbolVisibility(&to.getBody()->back(), SymbolTable::Visibility::Private);
  }
}

Verdict Support::tryAlone(Operation *op) {
  SetVector<Operation *> copies;
  SetVector<Value> inputs;
  collect(op, copies, inputs);
  MLIRContext *context = op->getContext();
  OwningOpRef<ModuleOp> module = ModuleOp::create(op->getLoc());
  auto function =
      func::FuncOp::create(op->getLoc(), " ",
                           FunctionType::get(context, ValueRange(inputs.getArrayRef()).getTypes(),
                                             op->getResultTypes()));
  module->push_back(function);
  OpBuilder builder = OpBuilder::atBlockEnd(function.addEntryBlock());
  IRMapping mapping;
  mapping.map(inputs, function.getArguments());
  for (Operation *copied : copies)
    builder.clone(*copied, mapping);
  func::ReturnOp::create(builder, op->getLoc(), builder.clone(*op, mapping)->getResults());
  copySymbols(op, symbols, *module);

  Verdict verdict{isView(op) || isa<cf::AssertOp>(op) ? Role::Passive : Role::Work};
  bool isKernelOp = isa_and_present<kernel::KernelDialect>(op->getDialect()), needsFusion = false;
  for (func::FuncOp callee : module->getOps<func::FuncOp>())
    if (callee.isExternal() && !isKernelOp)
      return {
          .reason =
              ("it calls '" + callee.getName() + "', which is defined outside the module").str()};
  ScopedDiagnosticHandler keepFirst(context, [&](Diagnostic &diagnostic) {
    if (verdict.reason.empty() && diagnostic.getSeverity() == DiagnosticSeverity::Error)
      verdict.reason = StringRef(diagnostic.str()).split("; ").first.str();
  });
  bool isTaken =
      succeeded(importOps(*module)) && succeeded(kernel::expandPrograms(*module, function));
  function.walk([&](Operation *inner) {
    ++verdict.operations;
    verdict.asserts |= isa<cf::AssertOp>(inner);
    needsFusion |= isa<kernel::RecurOp>(inner);
  });
  // Whether a block can hold a loop shows only when it is planned.
  if (PassManager passes(context); isTaken && needsFusion) {
    passes.addPass(createKernelFuseOps());
    isTaken = succeeded(passes.run(*module));
  }
  return isTaken ? verdict : Verdict{.reason = verdict.reason};
}

Verdict Support::decide(Operation *op) {
  auto call = dyn_cast<func::CallOp>(op);
  auto callee = call ? symbols.lookup<func::FuncOp>(call.getCallee()) : nullptr;
  if (op->hasTrait<OpTrait::IsTerminator>() || op == &op->getBlock()->back() ||
      (callee && callee->hasAttr(kernel::programAttrName)))
    return {};
  if (isCheap(op)) {
    int size = 1;
    for (Value operand : op->getOperands())
      size += copySizes.lookup(operand.getDefiningOp());
    if (size <= mostCopiedOps)
      copySizes[op] = size;
    return {size <= mostCopiedOps ? Role::Copied : Role::Foreign};
  }
  if (isa<cf::AssertOp>(op))
    return isCopied(op->getOperand(0)) ? Verdict{Role::Passive, "", /*asserts=*/true} : Verdict();
  if ((llvm::none_of(op->getResultTypes(), isTensor) &&
       llvm::none_of(getUsedValues(op), [](Value used) { return isTensor(used.getType()); })) ||
      op->hasTrait<OpTrait::ConstantLike>() || op->getName().stripDialect() == "constant")
    return {};
  if (isa<tensor::ExtractOp>(op))
    return {.reason = "it hands an element to the host"};
  // A program's integers are signless, so its caller's types would not fit.
  for (Type type : llvm::concat<Type>(llvm::to_vector(op->getOperandTypes()),
                                      llvm::to_vector(op->getResultTypes())))
    if (getElementTypeOrSelf(type).isUnsignedInteger())
      return {.reason = "it works on unsigned types"};
  return callee ? judge(callee) : tryAlone(op);
}

void Support::erase(Operation *op) {
  op->walk([&](Operation *inner) {
    verdicts.erase(inner);
    copySizes.erase(inner);
  });
  op->erase();
}

std::string Support::nameProgram(func::FuncOp caller) {
  return (caller.getName() + "_program_" + Twine(programs++)).str();
}

const Verdict &Support::judge(Operation *op) {
  auto found = verdicts.find(op);
  return found != verdicts.end() ? found->second : verdicts[op] = decide(op);
}

const Verdict &Support::judge(func::FuncOp function) {
  auto [entry, isNew] = verdicts.try_emplace(
      function,
      Verdict{.reason = ("not all of '" + function.getName() + "' can be compiled").str()});
  auto isOperand = [](Type type) {
    return kernel::isElementType(isa<RankedTensorType>(type) ? getElementTypeOrSelf(type) : type);
  };
  llvm::SaveAndRestore deeper(callDepth, callDepth + 1);
  if (!isNew || callDepth >= maxNesting || !function.getBody().hasOneBlock() ||
      !llvm::all_of(function.getArgumentTypes(), isOperand) ||
      !llvm::all_of(function.getResultTypes(), isOperand))
    return entry->second;
  Verdict all{Role::Passive};
  for (Operation &op : function.front().without_terminator()) {
    const Verdict &own = judge(&op);
    all = {std::max(all.role, own.role), "", all.asserts || own.asserts,
           all.operations + own.operations};
    if (own.role == Role::Foreign || all.operations > maxOperations / 2)
      return entry->second;
  }
  return entry->second = all;
}

} // namespace kernelfuse::partition
