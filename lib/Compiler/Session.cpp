// An MLIR context whose diagnostics become statuses, and the reading of programs into it.

#include "Session.h"

#include "kernelfuse/Compiler/Pipeline.h"
#include "kernelfuse/Conversion/Import.h"
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/IR/Diagnostics.h"
#include "kernelfuse/Support/Encoding.h"
#include "kernelfuse/Support/Limits.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/MemoryBufferRef.h"

using namespace mlir;

namespace kernelfuse {

Session::Session() : context(MLIRContext::Threading::DISABLED) {
  DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() != DiagnosticSeverity::Error)
      return;
    if (errors.empty())
      code = getStatusCode(diagnostic);
    errors.push_back({getPlace(diagnostic.getLocation()), diagnostic.str()});
    for (const Diagnostic &note : diagnostic.getNotes())
      errors.push_back({getPlace(note.getLocation()), note.str(), /*isNote=*/true});
  });
}

Status Session::takeErrors() { return {code, std::exchange(errors, {})}; }

/// MLIR's parser recurses for each bracket, so deep nesting is refused before it can overflow the
/// stack.
static Status checkNesting(StringRef text, const std::string &name) {
  int64_t depth = 0;
  unsigned line = 1;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"' && text[i] != '\n'; ++i)
        i += text[i] == '\\';
    } else if (text.substr(i).starts_with("//")) {
      i = std::min(text.find('\n', i), text.size()) - 1;
    } else if (text.substr(i).starts_with("->")) {
      ++i;
    } else if (StringRef(")]}>").contains(c)) {
      depth = std::max<int64_t>(depth - 1, 0);
    } else if (StringRef("([{<").contains(c) && ++depth > maxNesting) {
      return invalidInputAt({name, line}, "brackets nest deeper than the limit of ", maxNesting,
                            "; flatten the program");
    }
    line += c == '\n';
  }
  return {};
}

static Status selectEntry(ModuleOp module, const std::string &name, const std::string &entry) {
  SmallVector<func::FuncOp> programs = kernel::getPrograms(module);
  auto names =
      llvm::map_to_vector(programs, [](func::FuncOp program) { return program.getName(); });
  if (programs.empty())
    return invalidInputAt({name}, "there is no program here; write a public func.func with a body");
  if (entry.empty() ? programs.size() > 1 : !llvm::is_contained(names, entry))
    return invalidInputAt({name},
                          entry.empty() ? "there are several programs"
                                        : "no program is named '" + entry + "'",
                          "; choose one with --entry: ", llvm::join(names, ", "));
  StringRef chosen = entry.empty() ? names.front() : StringRef(entry);
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    if (function.getName() != chosen)
      function.setPrivate();
  return {};
}

static LogicalResult importIfForeign(ModuleOp module) {
  if (!needsImport(module))
    return success();
  PassManager passes(module.getContext());
  passes.addPass(createKernelImportOps());
  return passes.run(module);
}

Result<OwningOpRef<ModuleOp>> Session::read(const File &source, const std::string &entry) {
  StringRef text = source.contents;
  text.consume_front(byteOrderMark);
  if (isUtf16(text))
    return invalidInputAt({source.name}, utf16Refusal);
  if (!isBytecode(llvm::MemoryBufferRef(text, source.name)))
    KERNELFUSE_TRY(checkNesting(text, source.name));
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(
      text, ParserConfig(&context, /*verifyAfterParse=*/false), source.name);
  if (!module || failed(checkInterrupt(module->getLoc())) || failed(verify(*module)))
    return takeErrors();
  KERNELFUSE_TRY(selectEntry(*module, source.name, entry));
  if (failed(importIfForeign(*module)))
    return takeErrors();
  for (Operation &op : module->getOps())
    if (!isa<func::FuncOp>(op))
      return invalidInputAt(getPlace(op.getLoc()), "'", op.getName().getStringRef().str(),
                            "' is not supported here; a program's module holds only func.func");
  return module;
}

void configure(PassManager &passes) {
  struct Interruption : PassInstrumentation {
    void runBeforePass(Pass *pass, Operation *op) override {
      if (failed(checkInterrupt(op->getLoc())))
        signalPassFailure(pass);
    }
  };
  passes.enableVerifier(verifiesEachPass());
  passes.addInstrumentation(std::make_unique<Interruption>());
}

void trustCombiners(ModuleOp module) {
  module.walk([](kernel::ScanOp scan) { scan.setAssociative(true); });
  module.walk([](kernel::ReduceOp reduce) { reduce.setAssociative(true); });
}

} // namespace kernelfuse
