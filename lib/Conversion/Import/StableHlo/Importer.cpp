// Goes through a function's StableHLO ops in order, and replaces each.

#include "Importer.h"

#include "../Import.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Support/Limits.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;

namespace kernelfuse::import::hlo {

Importer::Importer(func::FuncOp function)
    : function(function), e(function.getLoc(), &function.front()), t(e) {}

std::nullopt_t Importer::refuse(Op op, const Twine &cause) {
  if (!std::exchange(hasRefused, true))
    op->emitOpError(cause);
  return std::nullopt;
}

void Importer::makeSignless(Value value) {
  if (getElementTypeOrSelf(value).isUnsignedInteger())
    unsigneds.insert(value);
  value.setType(toSignless(value.getType()));
}

Importer::Made Importer::constant(Op op) {
  Type type = toSignless(op->getResult(0).getType());
  auto value = op->getAttrOfType<ElementsAttr>("value");
  if (auto resource = dyn_cast_if_present<DenseResourceElementsAttr>(value))
    value = DenseResourceElementsAttr::get(cast<ShapedType>(type), resource.getRawHandle());
  else if (auto dense = dyn_cast_if_present<DenseIntOrFPElementsAttr>(value))
    value = dense.bitcast(toSignless(dense.getElementType()));
  else
    return std::nullopt;
  return Values{arith::ConstantOp::create(e, value)};
}

Importer::Made Importer::elementwise(Op op) {
  bool isKnown = false;
  auto compute = [&](ValueRange x) {
    Value scalar = emitScalar(e, op, x, unsigneds.contains(op->getOperand(0)));
    isKnown = scalar != nullptr;
    return Values{isKnown ? scalar : x.front()};
  };
  Values made;
  if (op->getNumOperands() > 0 && op->getNumResults() == 1 &&
      kernel::getBroadcastShape(op->getOperandTypes()))
    made = kernel::createMap(e, e.getLoc(), op->getOperands(), compute).getOutputs();
  if (isKnown)
    return made;
  hasRefused = true;
  std::ignore = refuseOp(op);
  return std::nullopt;
}

Importer::Made Importer::dispatch(Op op) {
  struct Rule {
    Made (Importer::*import)(Op);
    /// The least number of operands. It is the only one, and there is one result, unless it
    /// `varies`.
    unsigned operands;
    bool varies = false;
  };
  static const llvm::StringMap<Rule> rules{
      {"broadcast_in_dim", {&Importer::broadcastInDim, 1}},
      {"concatenate", {&Importer::concatenate, 1, true}},
      {"constant", {&Importer::constant, 0}},
      {"dot_general", {&Importer::dotGeneral, 2}},
      {"dynamic_slice", {&Importer::dynamicSlice, 1, true}},
      {"dynamic_update_slice", {&Importer::dynamicUpdateSlice, 2, true}},
      {"gather", {&Importer::gather, 2}},
      {"iota", {&Importer::iota, 0}},
      {"pad", {&Importer::pad, 2}},
      {"reduce", {&Importer::reduce, 2, true}},
      {"reduce_window", {&Importer::reduceWindow, 2, true}},
      {"reshape", {&Importer::reshape, 1}},
      {"reverse", {&Importer::reverse, 1}},
      {"scan", {&Importer::scan, 1, true}},
      {"scatter", {&Importer::scatter, 3}},
      {"slice", {&Importer::slice, 1}},
      {"transpose", {&Importer::transpose, 1}},
      {"while", {&Importer::loop, 1, true}}};
  if (getName(op) == "optimization_barrier")
    return Values(op->getOperands());
  auto rule = rules.find(getFunctionName(op));
  if (rule == rules.end())
    return elementwise(op);
  auto [import, operands, varies] = rule->second;
  bool fits = varies ? op->getNumOperands() >= operands && op->getNumResults() > 0
                     : op->getNumOperands() == operands && op->getNumResults() == 1;
  return fits ? (this->*import)(op) : std::nullopt;
}

static LogicalResult verifyTypes(Operation *op) {
  for (TypeRange types : {TypeRange(op->getOperands()), TypeRange(op->getResults())})
    for (Type type : types) {
      auto tensor = dyn_cast<RankedTensorType>(type);
      if (!tensor || !kernel::isElementType(toSignless(tensor.getElementType())) ||
          tensor.getRank() > maxRank)
        return op->emitOpError() << "has the type " << type << "; use tensors of "
                                 << kernel::elementTypeNames << ", with at most " << maxRank
                                 << " dimensions";
      if (!tensor.hasStaticShape())
        return op->emitOpError() << "has the type " << type
                                 << "; export the function for static shapes";
      double elements = 1;
      for (int64_t size : tensor.getShape())
        elements *= static_cast<double>(std::max<int64_t>(size, 1));
      if (elements > maxElements)
        return op->emitOpError("has a tensor past the limit of 2^48 elements; use a smaller one");
    }
  return success();
}

LogicalResult Importer::import(Op op) {
  if (failed(verifyTypes(op)))
    return failure();
  e.setInsertionPoint(op);
  e.setLoc(op->getLoc());
  std::optional<Linear> linear = findLinear(op);
  Made made = dispatch(op);
  if (!made || !llvm::equal(ValueRange(*made).getTypes(),
                            llvm::map_range(op->getResultTypes(), toSignless))) {
    refuse(op, "has operands, attributes and results that do not agree; check it against "
               "StableHLO's specification");
    return failure();
  }
  for (auto [result, value] : llvm::zip_equal(op->getResults(), *made)) {
    // One value cannot stand for both a signed and an unsigned one.
    bool isUnsigned = getElementTypeOrSelf(result).isUnsignedInteger();
    if (isUnsigned != unsigneds.contains(value))
      value = t.mapOne(value, value, [](ValueRange x) { return x[0]; });
    if (isUnsigned)
      unsigneds.insert(value);
    result.replaceAllUsesWith(value);
  }
  if (linear)
    linears[made->front()] = *linear;
  op->erase();
  return success();
}

LogicalResult Importer::importBlock(Block &block) {
  for (Op op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (isa<func::CallOp>(op))
      llvm::for_each(op->getResults(), [&](Value result) { makeSignless(result); });
    if (isHlo(op) && op != &block.back() && failed(import(op)))
      return failure();
  }
  return success();
}

LogicalResult Importer::run() {
  llvm::for_each(function.getArguments(), [&](Value argument) { makeSignless(argument); });
  function.setType(e.getFunctionType(function.front().getArgumentTypes(),
                                     llvm::map_to_vector(function.getResultTypes(), toSignless)));
  return importBlock(function.front());
}

/// A composite means what its decomposition does. Those that wrap an op of CHLO are read as that
/// op.
static void decomposeComposites(ModuleOp module) {
  module.walk([](Operation *op) {
    auto callee = op->getAttrOfType<FlatSymbolRefAttr>("decomposition");
    if (getName(op) != "composite" || !callee)
      return;
    if (OpBuilder builder(op); getFunctionName(op) == "composite") {
      op->replaceAllUsesWith(func::CallOp::create(builder, op->getLoc(), callee,
                                                  op->getResultTypes(), op->getOperands()));
      op->erase();
    } else {
      op->setAttr("decomposition", builder.getUnitAttr());
    }
  });
}

/// A loop's slices and a combiner's ops are matched where they stand, and JAX calls functions
/// there.
static LogicalResult inlineIntoBodies(ModuleOp module) {
  SmallVector<func::CallOp> calls;
  module.walk([&](func::CallOp call) {
    if (isHlo(call->getParentOp()))
      calls.push_back(call);
  });
  SymbolTable symbols(module);
  int64_t operations = 0;
  kernel::inlineCalls(std::move(calls), symbols, [&](func::CallOp call, func::FuncOp callee) {
    if (!callee || !callee.getBody().hasOneBlock() || operations > maxOperations ||
        callee->isAncestor(call) ||
        !llvm::equal(call.getOperandTypes(), callee.getArgumentTypes()) ||
        !llvm::equal(call.getResultTypes(), callee.front().back().getOperandTypes()))
      return false;
    callee.walk([&](Operation *) { ++operations; });
    return true;
  });
  if (operations > maxOperations)
    return emitError(module.getLoc()) << "this module has more than the limit of " << maxOperations
                                      << " operations once calls are inlined; split it";
  kernel::eraseUnreached(module, symbols);
  return success();
}

} // namespace kernelfuse::import::hlo

LogicalResult kernelfuse::import::convertStableHlo(ModuleOp module) {
  if (!module.walk([](Operation *op) { return WalkResult(failure(hlo::isHlo(op))); })
           .wasInterrupted())
    return success();
  hlo::decomposeComposites(module);
  if (failed(hlo::inlineIntoBodies(module)))
    return failure();
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    if (function.getBody().hasOneBlock() && failed(hlo::Importer(function).run()))
      return failure();
  return success();
}
