// A program as it was written, for the reference.

#include "Unplanned.h"

#include "Signature.h"
#include "kernelfuse/Conversion/KernelToPlan.h"
#include "kernelfuse/Conversion/PlanToArtifact.h"
#include "kernelfuse/Dialect/Kernel/IR/ModuleTarget.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Passes.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace kernelfuse {

Result<std::shared_ptr<Unplanned>> Unplanned::create(const File &source,
                                                     const CompileOptions &options) {
  auto program = std::make_shared<Unplanned>();
  Session &session = program->session;
  KERNELFUSE_LET(module, session.read(source, options.entry));
  program->module = std::move(module);
  PassManager passes(&session.context);
  if (options.verifiesCombiners)
    passes.addPass(createKernelVerifyCombiners());
  passes.addPass(createKernelNormalizeProgram());
  if (failed(ModuleTarget::get(*program->module)) || failed(passes.run(*program->module)))
    return session.takeErrors();
  session.context.loadDialect<plan::PlanDialect>();
  program->described = fusion::describeProgram(kernel::getPrograms(*program->module).front());
  if (program->described)
    program->description = translatePlan(*program->described);
  if (!program->description)
    return session.takeErrors();
  return program;
}

Result<std::string> Unplanned::writeSignature(const File &source, const std::string &entry) {
  KERNELFUSE_LET(written, session.read(source, entry));
  func::FuncOp program = kernel::getPrograms(*written).front();
  if (failed(kernel::expandPrograms(*written, program)))
    return session.takeErrors();
  return kernelfuse::writeSignature(program, *described);
}

Result<const reference::Interpreter *> Unplanned::getInterpreter(ArrayRef<File> libraries) {
  if (!interpreter) {
    auto created = reference::Interpreter::create(kernel::getPrograms(*module).front(), libraries);
    if (failed(created))
      return session.takeErrors();
    interpreter = std::move(*created);
  }
  return interpreter.get();
}

} // namespace kernelfuse
