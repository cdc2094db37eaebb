// Links libraries and libdevice into a module, and refuses what is still undefined.
#pragma once

#include "kernelfuse/Support/File.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/IR/Module.h"

namespace kernelfuse {

/// A module of LLVM IR, with its context and the places that its symbols came from.
/// Errors are MLIR diagnostics, LLVM's own among them.
class LinkedModule {
public:
  /// Translates a module of the LLVM dialect. Null on failure.
  static std::unique_ptr<LinkedModule> translate(mlir::ModuleOp module);
  /// Reads LLVM IR or bitcode. Null on failure.
  static std::unique_ptr<LinkedModule> read(mlir::MLIRContext &context, const File &file);

  /// Takes what the module needs from the libraries, and what those need from each other.
  mlir::LogicalResult link(llvm::ArrayRef<File> libraries);
  /// Does nothing if libdevice is not needed. If it cannot be found, `verify` says so.
  mlir::LogicalResult linkLibdevice();

  /// Reports each symbol that is used and undefined, unless `isProvided` by where the code runs.
  /// Calls appear and vanish late, so this belongs after optimisation.
  mlir::LogicalResult verify(llvm::function_ref<bool(llvm::StringRef)> isProvided) const;
  /// Where a function is defined, or else the module's own place.
  mlir::Location locate(const llvm::Function &function) const;
  /// Whether LLVM has reported an error.
  bool hasFailed() const { return failed; }

  std::unique_ptr<llvm::LLVMContext> context = std::make_unique<llvm::LLVMContext>();
  std::unique_ptr<llvm::Module> module;

  explicit LinkedModule(mlir::Location origin);
  LinkedModule(const LinkedModule &) = delete;
  LinkedModule &operator=(const LinkedModule &) = delete;
  ~LinkedModule() = default;

private:
  std::unique_ptr<llvm::Module> parse(const File &file);
  mlir::LogicalResult import(std::unique_ptr<llvm::Module> library);

  mlir::Location origin;
  llvm::StringMap<mlir::Location> uses, definitions;
  std::vector<std::string> searched;
  /// Set if libdevice was needed and not found.
  std::vector<std::string> missingLibdevice;
  bool failed = false;
};

/// The functions that NVIDIA's driver supplies to every kernel.
bool isProvidedByDriver(llvm::StringRef name);
/// The path of libdevice, or empty.
std::string findLibdevice();

} // namespace kernelfuse
