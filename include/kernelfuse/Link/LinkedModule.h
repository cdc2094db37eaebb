// Links kernels with their libraries, and refuses any that could not be loaded or launched.
#pragma once

#include "kernelfuse/Support/File.h"
#include "kernelfuse/Target/Architecture.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/IR/Module.h"

namespace kernelfuse::link {

struct Destination {
  const Architecture *architecture;
  int64_t budget = maxParameterBytes;
  /// Set for code that runs on the host, which has these functions in place of libdevice's, and
  /// nothing from the driver, PTX or cubins.
  void *(*findOnHost)(llvm::StringRef name) = nullptr;
  /// What the assembler is asked for, as in `sm_90a`, if that is not just the architecture.
  std::string assemblerTarget;
  bool optimizes = true;

  /// A library may hold code for GPUs alone, behind tests that only the optimiser resolves.
  static Destination getHost(void *(*find)(llvm::StringRef name), llvm::ArrayRef<File> libraries) {
    return {.architecture = *Architecture::find(defaultArchitecture),
            .findOnHost = find,
            .optimizes = !libraries.empty()};
  }
};

/// Errors are MLIR diagnostics, LLVM's own among them.
class LinkedModule {
public:
  /// Translates a module of the LLVM dialect. Its kernels and `entries` are kept. Null on failure.
  static std::unique_ptr<LinkedModule> translate(mlir::ModuleOp module,
                                                 llvm::ArrayRef<std::string> entries = {});
  /// Reads kernels in LLVM IR, bitcode or PTX. Null on failure.
  static std::unique_ptr<LinkedModule> read(mlir::MLIRContext &context, const File &file);

  /// For kernels that were read, their own target, as in `sm_90a`. LLVM IR may have none.
  std::string getStatedTarget() const;

  /// Links and optimises, and reports every fault of linkage and of parameter space at once.
  mlir::LogicalResult link(llvm::ArrayRef<File> libraries, const Destination &destination);

  // The rest is for after `link`.
  /// Whether the PTX needs nothing but the driver.
  bool isSelfContained() const;
  mlir::FailureOr<std::string> emitPtx();
  /// Assembles what `emitPtx` gave, with the PTX and cubins that it needs.
  Result<std::vector<uint8_t>> assemble() const;
  llvm::Module &getModule() const;
  std::pair<std::unique_ptr<llvm::LLVMContext>, std::unique_ptr<llvm::Module>> takeModule();

  struct State;
  explicit LinkedModule(mlir::Location origin);
  LinkedModule(const LinkedModule &) = delete;
  LinkedModule &operator=(const LinkedModule &) = delete;
  ~LinkedModule();

private:
  std::unique_ptr<State> state;
};

/// Whether a library is PTX or a cubin, whose functions cannot be inlined.
bool isNative(const File &library);

/// The path of libdevice, or empty.
std::string findLibdevice();

} // namespace kernelfuse::link
