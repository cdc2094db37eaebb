// Takes kernels from a plan down to verified LLVM IR.
#pragma once

#include "kernelfuse/Dialect/Kernel/IR/ModuleTarget.h"
#include "kernelfuse/Link/Linker.h"
#include "kernelfuse/Target/Backend.h"

#include "mlir/IR/SymbolTable.h"

namespace kernelfuse {

/// Lowers copies of the named kernels, and of all that they refer to. Null on failure.
std::unique_ptr<LinkedModule> lowerKernels(const mlir::SymbolTable &symbols,
                                           llvm::ArrayRef<std::string> kernels);

/// The simulator has the host's math in place of libdevice's.
enum class MathLibrary { Libdevice, Host };

/// Links and optimises the module, and verifies its links and parameters. Null on failure.
std::unique_ptr<Backend> finishModule(LinkedModule &linked, const ModuleTarget &target,
                                      llvm::ArrayRef<File> libraries,
                                      MathLibrary math = MathLibrary::Libdevice);

/// One kernel for each piece of the module's code: those of each step's last variant, and any
/// that no plan launches.
std::vector<std::string> getRepresentativeKernels(mlir::ModuleOp module);

} // namespace kernelfuse
