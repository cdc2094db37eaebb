// The programs of a module, and the functions that they call.

#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace kernelfuse::kernel {

SmallVector<func::FuncOp> getPrograms(ModuleOp module) {
  DenseSet<StringRef> calledByBodies;
  module.walk([&](func::CallOp call) {
    if (!isAmongTensors(call))
      calledByBodies.insert(call.getCallee());
  });
  return llvm::filter_to_vector(module.getOps<func::FuncOp>(), [&](func::FuncOp function) {
    return function.isPublic() && !function.isExternal() &&
           !function->hasAttr(plan::kernelAttrName) && !calledByBodies.contains(function.getName());
  });
}

void inlineCalls(SmallVector<func::CallOp> calls, const SymbolTable &symbols,
                 function_ref<bool(func::CallOp, func::FuncOp)> isWanted) {
  while (!calls.empty()) {
    func::CallOp call = calls.pop_back_val();
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (!isWanted(call, callee))
      continue;
    OpBuilder builder(call);
    IRMapping mapping;
    mapping.map(callee.getArguments(), call.getOperands());
    for (Operation &op : callee.front().without_terminator())
      builder.clone(op, mapping)->walk([&](func::CallOp nested) { calls.push_back(nested); });
    for (auto [result, returned] :
         llvm::zip(call.getResults(), callee.front().back().getOperands()))
      result.replaceAllUsesWith(mapping.lookup(returned));
    call.erase();
  }
}

void addReached(SetVector<Operation *> &reached, const SymbolTable &symbols) {
  auto add = [&](SymbolRefAttr name) {
    if (Operation *symbol = symbols.lookup(name.getRootReference()))
      reached.insert(symbol);
  };
  for (size_t i = 0; i < reached.size(); ++i)
    reached[i]->walk([&](Operation *op) {
      op->getAttrDictionary().walk(add);
      if (Attribute properties = op->isRegistered() ? nullptr : op->getPropertiesAsAttribute())
        properties.walk(add);
    });
}

void eraseUnreached(ModuleOp module, SymbolTable &symbols, function_ref<bool(Operation *)> mayGo) {
  SetVector<Operation *> reached;
  for (Operation &op : module.getOps())
    if (auto symbol = dyn_cast<SymbolOpInterface>(op);
        !symbol || symbol.isPublic() || (mayGo && !mayGo(&op)))
      reached.insert(&op);
  addReached(reached, symbols);
  for (Operation &op : llvm::make_early_inc_range(module.getOps()))
    if (!reached.contains(&op))
      symbols.erase(&op);
}

void dropKernelAttributes(Operation *root) {
  auto drop = [](ArrayRef<NamedAttribute> all) {
    return llvm::filter_to_vector(
        all, [](NamedAttribute own) { return !own.getName().strref().starts_with("kernel."); });
  };
  root->walk([&](Operation *op) {
    if (isa<ModuleOp, func::FuncOp>(op))
      op->setDiscardableAttrs(drop(op->getDiscardableAttrDictionary().getValue()));
    if (auto function = dyn_cast<func::FuncOp>(op); function && function.getArgAttrs())
      for (unsigned number = 0; number < function.getNumArguments(); ++number)
        function.setArgAttrs(number, drop(function_interface_impl::getArgAttrs(function, number)));
  });
}

} // namespace kernelfuse::kernel
