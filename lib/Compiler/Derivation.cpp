// The programs that the options `gradient` and `mappedArguments` ask for in place of the user's.

#include "Derivation.h"

#include "Explain.h"
#include "Session.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Derivatives.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/IR/Diagnostics.h"
#include "kernelfuse/Passes.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace kernelfuse {

/// The user's program, and after it those that the pass has added.
static Result<OwningOpRef<ModuleOp>> readAndRun(Session &session, const File &source,
                                                const std::string &entry,
                                                std::unique_ptr<Pass> pass) {
  KERNELFUSE_LET(module, session.read(source, entry));
  SymbolTable symbols(*module);
  kernel::eraseUnreached(*module, symbols);
  PassManager passes(&session.context);
  passes.addPass(std::move(pass));
  if (failed(passes.run(*module)))
    return session.takeErrors();
  return std::move(module);
}

static Result<DerivedProgram> keepOnly(Session &session, func::FuncOp wanted,
                                       DerivedProgram derived) {
  auto module = wanted->getParentOfType<ModuleOp>();
  for (func::FuncOp program : kernel::getPrograms(module))
    if (program != wanted)
      program.setPrivate();
  SymbolTable symbols(module);
  kernel::eraseUnreached(module, symbols);
  llvm::raw_string_ostream stream(derived.source.contents);
  if (failed(writeBytecodeToFile(module, stream)))
    return session.takeErrors();
  return derived;
}

Result<DerivedProgram> deriveMapped(const File &source, const CompileOptions &options) {
  Session session;
  KernelVmapProgramsOptions how;
  how.arguments.assign(options.mappedArguments.begin(), options.mappedArguments.end());
  KERNELFUSE_LET(module, readAndRun(session, source, options.entry, createKernelVmapPrograms(how)));
  return keepOnly(session, kernel::getPrograms(*module).back(), {{source.name, {}}, {}});
}

Result<DerivedProgram> deriveGradient(const File &source, const CompileOptions &options) {
  Session session;
  KernelDifferentiateOptions how;
  how.mode = options.gradient == Gradient::Forward ? "forward" : "reverse";
  how.split = options.gradient == Gradient::Primal || options.gradient == Gradient::Backward;
  how.arguments.assign(options.gradientArguments.begin(), options.gradientArguments.end());
  how.results.assign(options.gradientResults.begin(), options.gradientResults.end());
  KERNELFUSE_LET(module,
                 readAndRun(session, source, options.entry, createKernelDifferentiate(how)));

  // The user's program comes first, and its backward program last.
  SmallVector<func::FuncOp> programs = kernel::getPrograms(*module);
  if (programs.size() == 1)
    return invalidInputAt(getPlace(programs.front().getLoc()), "'",
                          programs.front().getName().str(),
                          "' has no derivative; it needs a float argument and a float result");
  DerivedProgram derived{{source.name, {}}, {}};
  if (how.split)
    derived.explanation = explainSplit(programs[0], programs[1], programs[2]);
  return keepOnly(session, options.gradient == Gradient::Primal ? programs[1] : programs.back(),
                  std::move(derived));
}

} // namespace kernelfuse
