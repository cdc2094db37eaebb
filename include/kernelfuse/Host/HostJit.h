// Runs LLVM IR on this machine, for the reference, the simulator and the CPU.
#pragma once

#include "kernelfuse/Support/Status.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace kernelfuse {

/// The C library's equivalent of a libdevice function, or null. The two agree within rounding.
void *findHostMath(llvm::StringRef name);

/// Refuses a module that has code for GPUs alone, and drops its functions' targets.
Status retargetToHost(llvm::Module &module);
Status describeHostFailure(llvm::Error error, llvm::StringRef details = "");

class HostJit {
public:
  /// Retargets the module to the host. Its externs are libdevice's functions, or in `symbols`.
  static Result<std::unique_ptr<HostJit>> create(std::unique_ptr<llvm::LLVMContext> context,
                                                 std::unique_ptr<llvm::Module> module,
                                                 llvm::StringMap<void *> symbols = {});
  /// Takes machine code. `find` gives its externs, but for those of the C library.
  static Result<std::unique_ptr<HostJit>> load(llvm::StringRef object,
                                               void *(*find)(llvm::StringRef name));
  HostJit();
  HostJit(const HostJit &) = delete;
  HostJit &operator=(const HostJit &) = delete;
  ~HostJit();

  Result<void *> find(llvm::StringRef function);

private:
  static Result<std::unique_ptr<HostJit>> start(llvm::StringMap<void *> symbols);

  std::unique_ptr<llvm::orc::LLJIT> jit;
  std::string problems;
};

} // namespace kernelfuse
