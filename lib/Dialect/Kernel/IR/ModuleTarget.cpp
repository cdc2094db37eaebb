// The architecture and parameter budget that a module is compiled for.

#include "kernelfuse/Dialect/Kernel/IR/ModuleTarget.h"

#include "kernelfuse/IR/Diagnostics.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace kernelfuse {

static constexpr StringLiteral archName = "kernel.arch", budgetName = "kernel.param_budget",
                               isaName = "kernel.isa";

FailureOr<ModuleTarget> ModuleTarget::get(ModuleOp module, StringRef arch, int64_t budget) {
  if (auto stated = module->getAttrOfType<StringAttr>(archName); stated && arch.empty())
    arch = stated.getValue();
  if (auto stated = module->getAttrOfType<IntegerAttr>(budgetName); stated && budget == 0)
    budget = stated.getValue().getSExtValue();
  Result<const Architecture *> found =
      Architecture::find(arch.empty() ? defaultArchitecture : std::string_view(arch));
  Result<int64_t> resolved = resolveBudget(budget);
  for (const Status &status : {found.getStatus(), resolved.getStatus()})
    if (!status.ok())
      return emitStatus(module.getLoc(), status);
  return ModuleTarget{*found, *resolved};
}

void ModuleTarget::attach(ModuleOp module) const {
  Builder builder(module);
  module->setAttr(archName, builder.getStringAttr(architecture->getName()));
  module->setAttr(budgetName, builder.getI64IntegerAttr(budget));
}

StringRef getStatedIsa(ModuleOp module) {
  auto stated = module->getAttrOfType<StringAttr>(isaName);
  return stated ? stated.getValue() : "";
}

void stateIsa(ModuleOp module, const InstructionSet &set) {
  module->setAttr(isaName, StringAttr::get(module.getContext(), set.name));
}

FailureOr<const InstructionSet *> requireInstructionSet(ModuleOp module, StringRef name) {
  name = name.empty() ? getStatedIsa(module) : name;
  Result<const InstructionSet *> found =
      name.empty() ? InstructionSet::findOnHost() : InstructionSet::find(name);
  if (!found.ok())
    return emitStatus(module.getLoc(), found.getStatus());
  return *found;
}

FailureOr<const InstructionSet *> findInstructionSet(ModuleOp module, StringRef name) {
  if (name.empty() && getStatedIsa(module).empty())
    return nullptr;
  return requireInstructionSet(module, name);
}

} // namespace kernelfuse
