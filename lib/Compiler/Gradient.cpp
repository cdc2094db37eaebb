// The program that the option `gradient` asks for in place of the user's.

#include "Gradient.h"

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

Result<DerivedProgram> deriveProgram(const File &source, const CompileOptions &options) {
  Session session;
  KERNELFUSE_LET(module, session.read(source, options.entry));
  SymbolTable before(*module);
  kernel::eraseUnreached(*module, before);
  KernelDifferentiateOptions how;
  how.mode = options.gradient == Gradient::Forward ? "forward" : "reverse";
  how.split = options.gradient == Gradient::Primal || options.gradient == Gradient::Backward;
  how.arguments.assign(options.gradientArguments.begin(), options.gradientArguments.end());
  PassManager passes(&session.context);
  passes.addPass(createKernelDifferentiate(how));
  if (failed(passes.run(*module)))
    return session.takeErrors();

  // The user's program comes first, and its backward program last.
  SmallVector<func::FuncOp> programs = kernel::getPrograms(*module);
  if (programs.size() == 1)
    return invalidInputAt(getPlace(programs.front().getLoc()), "'",
                          programs.front().getName().str(),
                          "' has no derivative; it needs a float argument and a float result");
  DerivedProgram derived{{source.name, {}}, {}};
  if (how.split)
    derived.explanation = explainSplit(programs[0], programs[1], programs[2]);
  func::FuncOp wanted = options.gradient == Gradient::Primal ? programs[1] : programs.back();
  for (func::FuncOp program : programs)
    if (program != wanted)
      program.setPrivate();
  SymbolTable after(*module);
  kernel::eraseUnreached(*module, after);
  llvm::raw_string_ostream stream(derived.source.contents);
  if (failed(writeBytecodeToFile(*module, stream)))
    return session.takeErrors();
  return derived;
}

} // namespace kernelfuse
