// Reads LLVM modules, and links libraries and libdevice into them.

#include "kernelfuse/Link/Linker.h"

#include "kernelfuse/Target/Toolkit.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Verifier.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace kernelfuse {

static std::vector<std::string> getLibdevicePaths() {
  return getToolkitPaths({"nvvm/libdevice/libdevice.10.bc"});
}

std::string findLibdevice() {
  for (const std::string &path : getLibdevicePaths())
    if (llvm::sys::fs::exists(path))
      return path;
  return {};
}

LinkedModule::LinkedModule(Location origin) : origin(origin) {
  // Without a handler, LLVM prints its diagnostics and exits on an error.
  context->setDiagnosticHandlerCallBack(
      [](const llvm::DiagnosticInfo *info, void *owner) {
        if (info->getSeverity() != llvm::DS_Error)
          return;
        std::string text;
        llvm::raw_string_ostream stream(text);
        llvm::DiagnosticPrinterRawOStream printer(stream);
        info->print(printer);
        auto &self = *static_cast<LinkedModule *>(owner);
        emitError(self.origin, StringRef(text).trim());
        self.failed = true;
      },
      this);
}

std::unique_ptr<LinkedModule> LinkedModule::translate(ModuleOp module) {
  auto linked = std::make_unique<LinkedModule>(module.getLoc());
  module.walk([&](Operation *op) {
    if (auto function = dyn_cast<LLVM::LLVMFuncOp>(op); function && !function.isExternal())
      linked->definitions.try_emplace(function.getName(), op->getLoc());
    if (auto call = dyn_cast<LLVM::CallOp>(op); call && call.getCallee())
      linked->uses.try_emplace(*call.getCallee(), op->getLoc());
    if (auto address = dyn_cast<LLVM::AddressOfOp>(op))
      linked->uses.try_emplace(address.getGlobalName(), op->getLoc());
  });
  linked->module =
      translateModuleToLLVMIR(module, *linked->context, "kernelfuse", /*disableVerification=*/true);
  return linked->module ? std::move(linked) : nullptr;
}

std::unique_ptr<LinkedModule> LinkedModule::read(MLIRContext &context, const File &file) {
  auto linked = std::make_unique<LinkedModule>(FileLineColLoc::get(&context, file.name, 0, 0));
  linked->module = linked->parse(file);
  return linked->module ? std::move(linked) : nullptr;
}

std::unique_ptr<llvm::Module> LinkedModule::parse(const File &file) {
  StringRef contents = file.contents;
  contents.consume_front("\xEF\xBB\xBF");
  auto at = [&](int line, int column) {
    return FileLineColLoc::get(origin.getContext(), file.name, line, column);
  };
  if (StringRef(file.name).ends_with(".ptx") || contents.starts_with("\177ELF")) {
    emitError(at(0, 0), "PTX and cubins cannot be read yet; give LLVM IR or bitcode");
    return nullptr;
  }
  llvm::SMDiagnostic error;
  std::unique_ptr<llvm::Module> parsed = llvm::parseIR({contents, file.name}, error, *context);
  if (!parsed) {
    emitError(at(std::max(error.getLineNo(), 0), error.getColumnNo() + 1),
              "this is not LLVM IR or bitcode: " + error.getMessage());
    return nullptr;
  }
  llvm::StripDebugInfo(*parsed);
  std::string problems;
  if (llvm::raw_string_ostream stream(problems); llvm::verifyModule(*parsed, &stream)) {
    emitError(at(0, 0), "this LLVM IR is not valid: " + StringRef(problems).trim());
    return nullptr;
  }
  return parsed;
}

static std::string describe(llvm::Type *type) {
  std::string text;
  llvm::raw_string_ostream(text) << *type;
  return text;
}

LogicalResult LinkedModule::import(std::unique_ptr<llvm::Module> library) {
  for (const llvm::Function &declared : *module) {
    llvm::Function *defined = library->getFunction(declared.getName());
    if (!declared.isDeclaration() || declared.use_empty() || !defined ||
        defined->getFunctionType() == declared.getFunctionType())
      continue;
    auto use = uses.find(declared.getName());
    emitError(use == uses.end() ? origin : use->second)
        << "'" << declared.getName() << "' is called as " << describe(declared.getFunctionType())
        << ", but its library has " << describe(defined->getFunctionType())
        << "; make the declaration agree";
    failed = true;
  }
  library->setTargetTriple(module->getTargetTriple());
  library->setDataLayout(module->getDataLayout());
  return failure(failed || llvm::Linker::linkModules(*module, std::move(library),
                                                     llvm::Linker::LinkOnlyNeeded));
}

LogicalResult LinkedModule::link(ArrayRef<File> libraries) {
  if (libraries.empty())
    return success();
  auto all = std::make_unique<llvm::Module>("libraries", *context);

  for (const File &file : libraries) {
    std::unique_ptr<llvm::Module> library = parse(file);
    if (!library)
      return failure();
    for (llvm::Function &function : *library) {
      // Inline functions would be dropped here, before the module can ask for them.
      if (function.hasLinkOnceLinkage())
        function.setLinkage(llvm::GlobalValue::WeakODRLinkage);
      // A combiner may call it, and all its copies must round alike.
      for (llvm::Instruction &instruction : llvm::instructions(function))
        if (isa<llvm::FPMathOperator>(instruction)) {
          instruction.setHasAllowContract(false);
          instruction.setHasAllowReassoc(false);
        }
    }
    searched.push_back(file.name);
    if (llvm::Linker::linkModules(*all, std::move(library)))
      return failure();
  }
  return import(std::move(all));
}

LogicalResult LinkedModule::linkLibdevice() {
  searched.insert(searched.begin(), "libdevice");
  if (llvm::none_of(*module, [](llvm::Function &function) {
        return function.isDeclaration() && function.getName().starts_with("__nv_");
      }))
    return success();
  std::string path = findLibdevice();
  if (path.empty()) {
    missingLibdevice = getLibdevicePaths();
    return success();
  }
  llvm::SMDiagnostic error;
  std::unique_ptr<llvm::Module> libdevice = llvm::getLazyIRFileModule(path, error, *context);
  if (!libdevice)
    return emitError(origin) << "libdevice at " << path << " cannot be read: " << error.getMessage()
                             << "; install the CUDA toolkit again";
  return import(std::move(libdevice));
}

} // namespace kernelfuse
