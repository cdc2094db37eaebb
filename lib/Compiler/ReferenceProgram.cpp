// From text to the sequential reference.

#include "Session.h"
#include "kernelfuse/Conversion/PlanToArtifact.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Passes.h"
#include "kernelfuse/Reference/Interpreter.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace kernelfuse {

struct ReferenceProgram::State {
  Session session;
  OwningOpRef<ModuleOp> module;
  std::unique_ptr<reference::Interpreter> interpreter;
  std::shared_ptr<const format::PlanT> signature;
};

Result<ReferenceProgram> ReferenceProgram::compile(const File &source,
                                                   const CompileOptions &options) {
  KERNELFUSE_TRY(checkOptions(options));
  ReferenceProgram program;
  program.state = std::make_shared<State>();
  State &state = *program.state;
  KERNELFUSE_LET(module, state.session.read(source, options.entry));
  state.module = std::move(module);

  PassManager passes(&state.session.context);
  passes.addPass(createKernelNormalizeProgram());
  if (failed(passes.run(*state.module)))
    return state.session.takeErrors();
  func::FuncOp function = kernel::getPrograms(*state.module).front();
  auto interpreter = reference::Interpreter::create(function, options.libraries);
  if (failed(interpreter))
    return state.session.takeErrors();
  state.interpreter = std::move(*interpreter);
  state.signature = translateSignature(function.getName(), function.getFunctionType());
  return program;
}

std::shared_ptr<const format::PlanT> ReferenceProgram::getSignature() const {
  return state->signature;
}

Result<std::vector<OwnedTensor>> ReferenceProgram::run(std::span<const Tensor> arguments) const {
  KERNELFUSE_TRY(checkArguments(*state->signature, arguments));
  return state->interpreter->run(arguments);
}

} // namespace kernelfuse
