// Merges libraries of LLVM IR into a module.

#include "Merge.h"

#include "llvm/IR/Constants.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Operator.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Transforms/IPO/FunctionImport.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

namespace kernelfuse::link {

/// LLVM's linker would not see that a weak definition gives way to one in PTX, nor, in the program,
/// to one in a library.
static void dropOverridden(LLVMCode &code, const Graph &graph) {
  for (GlobalObject &object : code.module->global_objects()) {
    object.setComdat(nullptr);
    const Unit *owner = graph.find(object.getName()).unit;
    if (!object.isDeclaration() && !object.hasLocalLinkage() && owner && owner != &code.unit &&
        none_of(object.users(), IsaPred<GlobalAlias>))
      convertToDeclaration(object);
  }
}

static void prepareLibrary(Function &function) {
  // Inline functions would be dropped before the program could ask for them.
  if (function.hasLinkOnceLinkage() || function.hasAvailableExternallyLinkage())
    function.setLinkage(GlobalValue::WeakODRLinkage);
  // A program's calls state no convention, and a call that disagrees with its callee is undefined.
  if (function.getCallingConv() != CallingConv::PTX_Kernel)
    function.setCallingConv(CallingConv::C);
  function.removeFnAttr(Attribute::OptimizeNone);
  function.removeFnAttr(Attribute::NoInline);
  for (Argument &parameter : function.args()) {
    parameter.removeAttr(Attribute::SExt);
    parameter.removeAttr(Attribute::ZExt);
  }
  for (Instruction &instruction : instructions(function)) {
    if (auto *call = dyn_cast<CallBase>(&instruction)) {
      call->setCallingConv(CallingConv::C);
      call->removeFnAttr(Attribute::NoInline);
    }
    // A combiner may call it, and all its copies must round alike.
    if (isa<FPMathOperator>(instruction)) {
      instruction.setHasAllowContract(false);
      instruction.setHasAllowReassoc(false);
    }
  }
}

void mergeLibraries(LLVMCode &program, MutableArrayRef<LLVMCode> libraries, const Graph &graph,
                    ArrayRef<std::string> exported) {
  Module &module = *program.module;
  dropOverridden(program, graph);
  if (libraries.empty())
    return;
  auto all = std::make_unique<Module>("libraries", module.getContext());
  for (LLVMCode &library : libraries) {
    dropOverridden(library, graph);
    // These lists would bring in what the program does not need.
    removeFromUsedLists(*library.module, [](Constant *) { return true; });
    for (Function &function : *library.module)
      prepareLibrary(function);
    if (Linker::linkModules(*all, std::move(library.module)))
      return;
  }
  for (Function &function : module)
    if (const Function *defined = all->getFunction(function.getName());
        defined && function.isDeclaration())
      for (User *user : function.users())
        if (auto *call = dyn_cast<CallBase>(user); call && call->getCalledOperand() == &function)
          call->setCallingConv(CallingConv::C);
  for (const std::string &name : exported) {
    const GlobalValue *value = all->getNamedValue(name);
    if (!value || module.getNamedValue(name))
      continue;
    if (auto *type = dyn_cast<FunctionType>(value->getValueType()))
      module.getOrInsertFunction(name, type);
    else
      module.insertGlobalVariable(new GlobalVariable(
          value->getValueType(), /*isConstant=*/false, GlobalValue::ExternalLinkage, nullptr, name,
          GlobalValue::NotThreadLocal, value->getAddressSpace()));
  }
  Linker::linkModules(module, std::move(all), Linker::LinkOnlyNeeded);
}

void resolveWeakDeclarations(Module &module, const Graph &graph) {
  for (GlobalObject &object : module.global_objects()) {
    if (!object.hasExternalWeakLinkage())
      continue;
    // A call or a load that is left after this is reported as any other is.
    object.setLinkage(GlobalValue::ExternalLinkage);
    if (!graph.find(object.getName()).symbol)
      object.replaceUsesWithIf(Constant::getNullValue(object.getType()),
                               [](llvm::Use &use) { return isa<ICmpInst>(use.getUser()); });
  }
}

} // namespace kernelfuse::link
