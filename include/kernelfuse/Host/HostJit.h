// Runs LLVM IR on this machine, for the reference and the simulator.
#pragma once

#include "kernelfuse/Support/Status.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/IR/Module.h"

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace kernelfuse {

/// The C library's equivalent of a libdevice function, or null. The two agree within rounding.
void *findHostMath(llvm::StringRef name);

class HostJit {
public:
  /// Retargets the module to the host. Its externs are libdevice's functions, or in `symbols`.
  static Result<std::unique_ptr<HostJit>> create(std::unique_ptr<llvm::LLVMContext> context,
                                                 std::unique_ptr<llvm::Module> module,
                                                 llvm::StringMap<void *> symbols = {});
  HostJit();
  HostJit(const HostJit &) = delete;
  HostJit &operator=(const HostJit &) = delete;
  ~HostJit();

  Result<void *> find(llvm::StringRef function);

private:
  std::unique_ptr<llvm::orc::LLJIT> jit;
  std::string problems;
};

} // namespace kernelfuse
