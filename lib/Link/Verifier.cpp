// Reports the symbols that a linked module uses and nothing defines. The back end checks none of
// them, and ptxas names only the first function and merely warns of variables.

#include "kernelfuse/Link/Linker.h"

#include "llvm/Demangle/Demangle.h"
#include "llvm/IR/Instruction.h"

using namespace mlir;

namespace kernelfuse {

bool isProvidedByDriver(StringRef name) {
  return llvm::is_contained({"vprintf", "vfprintf", "malloc", "free", "__assertfail", "__profile",
                             "cudaGraphLaunch", "cudaGraphSetConditional"},
                            name);
}

Location LinkedModule::locate(const llvm::Function &function) const {
  auto found = definitions.find(function.getName());
  return found == definitions.end() ? origin : found->second;
}

/// The nearest kernel that reaches the symbol, through calls, addresses and initialisers.
static const llvm::Function *findKernel(const llvm::GlobalValue &symbol) {
  SetVector<const llvm::Value *> reached;
  reached.insert(&symbol);
  for (size_t i = 0; i < reached.size(); ++i) {
    const auto *function = dyn_cast<llvm::Function>(reached[i]);
    if (function && function->getCallingConv() == llvm::CallingConv::PTX_Kernel)
      return function;
    for (const llvm::User *user : reached[i]->users()) {
      const auto *instruction = dyn_cast<llvm::Instruction>(user);
      reached.insert(instruction ? instruction->getFunction() : user);
    }
  }
  return nullptr;
}

static std::string quote(StringRef name) {
  std::string demangled = llvm::demangle(name);
  return demangled == name ? "'" + demangled + "'" : "'" + demangled + "' (" + name.str() + ")";
}

static bool needsDefinition(const llvm::GlobalValue &symbol) {
  constexpr unsigned sharedSpace = 3;
  const auto *function = dyn_cast<llvm::Function>(&symbol);
  // An extern in shared memory is the dynamic shared array, and no import.
  return symbol.isDeclaration() && symbol.isConstantUsed() &&
         symbol.getAddressSpace() != sharedSpace &&
         (!function || function->getIntrinsicID() == llvm::Intrinsic::not_intrinsic);
}

LogicalResult LinkedModule::verify(function_ref<bool(StringRef)> isProvided) const {
  bool complete = true;
  for (const llvm::GlobalValue &symbol : module->global_values()) {
    StringRef name = symbol.getName();
    if (!needsDefinition(symbol) || isProvided(name))
      continue;
    complete = false;
    const llvm::Function *kernel = findKernel(symbol);
    auto use = uses.find(name);
    Location loc = kernel ? locate(*kernel) : origin;
    InFlightDiagnostic error = emitError(use == uses.end() ? loc : use->second);
    error << (isa<llvm::Function>(symbol) ? "call to undefined function "
                                          : "use of undefined variable ")
          << quote(name);
    if (kernel)
      error.attachNote(loc) << "reached from kernel " << quote(kernel->getName());
    Diagnostic &remedy = error.attachNote(UnknownLoc::get(origin.getContext()));
    if (name.starts_with("__nv_") && !missingLibdevice.empty())
      remedy << "it belongs to libdevice, which was not found; install the CUDA toolkit and set "
                "CUDA_HOME. Searched "
             << llvm::join(missingLibdevice, ", ");
    else
      remedy << (searched.empty() ? "" : "searched " + llvm::join(searched, " and ") + "; ")
             << "define it in a library passed with --link";
  }
  return success(complete);
}

} // namespace kernelfuse
