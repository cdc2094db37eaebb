// A stage is told by what the IR holds. The passes that lower kernels leave alone what they have
// lowered already, so only those that make the plan have to be chosen.

#include "Stages.h"

#include "Session.h"
#include "kernelfuse/Dialect/Kernel/IR/ModuleTarget.h"
#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace kernelfuse {

bool isPlanForGpu(const File &source, const std::string &entry) {
  StringRef contents = source.contents;
  // Bytecode has the dialect's name apart from the op's.
  if (!contents.contains("plan.program") && !contents.contains(StringRef("plan\0", 5)))
    return false;
  Session session;
  Result<OwningOpRef<ModuleOp>> module = session.read(source, entry, /*takesPlans=*/true);
  return module.ok() && isPlanned(**module) && getStatedIsa(**module).empty();
}

static Status checkTarget(ModuleOp module, const std::string &name, const CompileOptions &options,
                          const InstructionSet *cpu) {
  auto refuse = [&](const std::string &made, const std::string &wanted, StringRef remedy) {
    return invalidInputAt({name}, "this plan is made for ", made, ", and not for ", wanted, "; ",
                          remedy.str());
  };
  std::string isa = getStatedIsa(module).str();
  if (cpu ? isa != cpu->name : !isa.empty())
    return refuse(isa.empty() ? "a GPU" : "a CPU with " + isa, cpu ? cpu->name.str() : "a GPU",
                  cpu ? "set KERNELFUSE_MAX_ISA, or plan it again" : "run it with --device cpu");
  FailureOr<ModuleTarget> stated = ModuleTarget::get(module);
  if (cpu || failed(stated))
    return {};
  if (!options.arch.empty() && !options.isArchOfDevice &&
      options.arch != stated->architecture->getName())
    return refuse(stated->architecture->getName(), options.arch, "leave out --arch");
  if (options.parameterBudget != 0 && options.parameterBudget != stated->budget)
    return refuse(concatenate("a budget of ", stated->budget),
                  std::to_string(options.parameterBudget), "leave out --param-budget");
  return {};
}

Status addRemainingPasses(OpPassManager &passes, ModuleOp module, const std::string &name,
                          const CompileOptions &options, const InstructionSet *cpu,
                          const Tuning &tuning) {
  KERNELFUSE_TRY(checkTarget(module, name, options, cpu));
  plan::ProgramOp program = *module.getOps<plan::ProgramOp>().begin();
  if (program.walk([](plan::FusedOp) { return WalkResult::interrupt(); }).wasInterrupted())
    addSchedulingPasses(passes, cpu ? cpu->name.str() : "", tuning);
  else if (!cpu)
    passes.addPass(createKernelVerifyBudget());
  return {};
}

bool hasRegionsInKernels(ModuleOp module) {
  SymbolTable symbols(module);
  return !module
              .walk([&](plan::LaunchOp launch) {
                auto kernel = symbols.lookup<FunctionOpInterface>(launch.getKernel());
                return WalkResult(
                    failure(kernel.getFunctionBody().getOps<plan::FusedOp>().empty()));
              })
              .wasInterrupted();
}

} // namespace kernelfuse
