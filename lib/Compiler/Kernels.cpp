// Takes kernels from a plan down to verified LLVM IR.

#include "Kernels.h"

#include "kernelfuse/Compiler/Pipeline.h"
#include "kernelfuse/Cpu/CodeGenerator.h"
#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/Target/CpuKernel.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;

namespace kernelfuse {

/// With all that they use.
static OwningOpRef<ModuleOp> copyKernels(const SymbolTable &symbols,
                                         ArrayRef<std::string> kernels) {
  SetVector<Operation *> needed;
  for (const std::string &name : kernels)
    needed.insert(symbols.lookup(name));
  OwningOpRef<ModuleOp> module = ModuleOp::create(symbols.getOp()->getLoc());
  for (size_t i = 0; i < needed.size(); ++i) {
    module->push_back(needed[i]->clone());
    if (std::optional<SymbolTable::UseRange> uses = SymbolTable::getSymbolUses(needed[i]))
      for (const SymbolTable::SymbolUse &use : *uses)
        if (Operation *used = symbols.lookup(use.getSymbolRef().getRootReference()))
          needed.insert(used);
  }
  return module;
}

Result<std::string> compileCpuKernel(Session &session, const SymbolTable &symbols,
                                     const std::string &kernel, ArrayRef<File> libraries,
                                     const InstructionSet &set, StageTimes &times) {
  times.start();
  // An earlier stage may have expanded it already.
  SmallVector<std::string> names{kernel};
  if (std::string query = cpu::getScratchQueryName(kernel); symbols.lookup(query))
    names.push_back(query);
  OwningOpRef<ModuleOp> module = copyKernels(symbols, names);
  PassManager passes(module->getContext());
  configure(passes);
  addCpuLoweringPasses(passes, set.name.str());
  if (failed(passes.run(*module)))
    return session.takeErrors();
  KERNELFUSE_TRY(cpu::checkMathLibrary(llvm::map_to_vector(
      module->getOps<SymbolOpInterface>(), [](SymbolOpInterface own) { return own.getName(); })));
  std::unique_ptr<link::LinkedModule> linked =
      link::LinkedModule::translate(*module, {kernel, cpu::getScratchQueryName(kernel)});
  auto host = link::Destination::getHost(cpu::findFunction, libraries);
  if (!linked || failed(linked->link(libraries, host)))
    return session.takeErrors();
  times.finish(Stage::Lower);
  auto [context, code] = linked->takeModule();
  Result<std::string> object = cpu::generateCode(*code, set);
  times.finish(Stage::Emit);
  if (!object.ok())
    std::ignore = std::pair(code.release(), context.release());
  code.reset();
  return object;
}

std::unique_ptr<link::LinkedModule> lowerKernels(const SymbolTable &symbols,
                                                 ArrayRef<std::string> kernels) {
  OwningOpRef<ModuleOp> module = copyKernels(symbols, kernels);
  PassManager passes(module->getContext());
  configure(passes);
  addKernelLoweringPasses(passes);
  return failed(passes.run(*module)) ? nullptr : link::LinkedModule::translate(*module);
}

Result<std::string> emitKernels(Session &session, link::LinkedModule *linked,
                                ArrayRef<File> libraries, const link::Destination &destination,
                                OutputKind kind) {
  if (!linked || failed(linked->link(libraries, destination)))
    return session.takeErrors();
  if (kind == OutputKind::LLVM) {
    std::string text;
    llvm::raw_string_ostream(text) << linked->getModule();
    return text;
  }
  FailureOr<std::string> ptx = linked->emitPtx();
  if (failed(ptx))
    return session.takeErrors();
  if (kind == OutputKind::Ptx && linked->isSelfContained())
    return *ptx;

  // Only NVIDIA's linker can vouch for code that we did not write, so it is asked even for PTX.
  Result<std::vector<uint8_t>> cubin = linked->assemble();
  if (kind == OutputKind::Ptx &&
      (cubin.ok() || cubin.getStatus().getCode() == StatusCode::Unavailable))
    return *ptx;
  KERNELFUSE_TRY(cubin.getStatus());
  return std::string(cubin->begin(), cubin->end());
}

std::vector<std::string> getRepresentativeKernels(ModuleOp module) {
  llvm::StringMap<bool> isLast;
  module.walk([&](plan::LaunchOp launch) {
    isLast[launch.getKernel()] |= !launch->getParentOp()->getNextNode();
  });
  std::vector<std::string> kernels;
  for (Operation &op : module.getOps())
    if (plan::isKernelFunction(&op))
      if (StringRef name = SymbolTable::getSymbolName(&op); !isLast.contains(name) || isLast[name])
        kernels.push_back(name.str());
  return kernels;
}

} // namespace kernelfuse
