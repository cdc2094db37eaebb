// An MLIR context whose diagnostics become statuses, and the reading of programs into it.

#include "Session.h"

#include "kernelfuse/Compiler/Nesting.h"
#include "kernelfuse/Compiler/Pipeline.h"
#include "kernelfuse/Conversion/Import.h"
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/IR/Diagnostics.h"
#include "kernelfuse/Support/Encoding.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace kernelfuse {

Session::Session() : context(MLIRContext::Threading::DISABLED) {
  DialectRegistry registry;
  registerDialects(registry);
  registerOpaqueStableHlo(registry);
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

static Status selectEntry(ModuleOp module, const std::string &name, const std::string &entry) {
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    if (function.getName() == entry && function->hasAttr(kernel::programAttrName))
      function.setPublic();
  auto plans = llvm::to_vector(module.getOps<plan::ProgramOp>());
  auto getName = [](auto program) { return program.getName(); };
  SmallVector<StringRef> names = plans.empty()
                                     ? llvm::map_to_vector(kernel::getPrograms(module), getName)
                                     : llvm::map_to_vector(plans, getName);
  if (names.empty())
    return invalidInputAt({name}, "there is no program here; write a public func.func with a body");
  if (entry.empty() ? names.size() > 1 : !llvm::is_contained(names, entry))
    return invalidInputAt({name},
                          entry.empty() ? "there are several programs"
                                        : "no program is named '" + entry + "'",
                          "; choose one with --entry: ", llvm::join(names, ", "));
  StringRef chosen = entry.empty() ? names.front() : StringRef(entry);
  for (plan::ProgramOp other : plans)
    if (other.getName() != chosen)
      other.erase();
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    if (plans.empty() && function.getName() != chosen)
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

Result<OwningOpRef<ModuleOp>> Session::read(const File &source, const std::string &entry,
                                            bool takesPlans) {
  StringRef text = source.contents;
  text.consume_front(byteOrderMark);
  if (isUtf16(text))
    return invalidInputAt({source.name}, utf16Refusal);
  KERNELFUSE_TRY(checkNesting(text, source.name, context.getDialectRegistry()));
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(
      text, ParserConfig(&context, /*verifyAfterParse=*/false), source.name);
  if (!module || failed(checkInterrupt(module->getLoc())) || failed(verify(*module)))
    return takeErrors();
  KERNELFUSE_TRY(selectEntry(*module, source.name, entry));
  if (isPlanned(*module))
    return takesPlans ? Result<OwningOpRef<ModuleOp>>(std::move(module))
                      : invalidInputAt(
                            {source.name},
                            "this is a plan, which can only be run or compiled further, and not on "
                            "the device reference; give the program from before --kernel-fuse-ops");
  if (failed(importIfForeign(*module)))
    return takeErrors();
  for (Operation &op : module->getOps())
    if (!isa<func::FuncOp>(op))
      return invalidInputAt(getPlace(op.getLoc()), "'", op.getName().getStringRef().str(),
                            "' is not supported here; a program's module holds only func.func");
  return module;
}

bool isPlanned(ModuleOp module) { return !module.getOps<plan::ProgramOp>().empty(); }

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
