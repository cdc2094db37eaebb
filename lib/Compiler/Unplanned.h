// A program as it was written, for the reference. Nothing of it is fused or scheduled.
#pragma once

#include "Session.h"
#include "kernelfuse/Compiler/Program.h"
#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/Reference/Interpreter.h"

namespace kernelfuse {

class Unplanned {
public:
  static Result<std::shared_ptr<Unplanned>> create(const File &source,
                                                   const CompileOptions &options);
  /// Compiles the bodies, and links the libraries, when it is first called.
  Result<const reference::Interpreter *> getInterpreter(llvm::ArrayRef<File> libraries);
  /// Of the same source, which is read again for what normalizing has removed.
  Result<std::string> writeSignature(const File &source, const std::string &entry);

  /// The signature, the checks and the results' sizes. It has no dispatches.
  std::shared_ptr<const format::PlanT> description;

private:
  Session session;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::OwningOpRef<plan::ProgramOp> described;
  std::unique_ptr<reference::Interpreter> interpreter;
};

} // namespace kernelfuse
