// Takes kernels from a plan down to verified LLVM IR.
#pragma once

#include "Session.h"
#include "StageTimes.h"
#include "kernelfuse/Link/LinkedModule.h"
#include "kernelfuse/Target/InstructionSet.h"

#include "mlir/IR/SymbolTable.h"

namespace kernelfuse {

/// Lowers copies of the named kernels, and of all that they refer to. Null on failure.
std::unique_ptr<link::LinkedModule> lowerKernels(const mlir::SymbolTable &symbols,
                                                 llvm::ArrayRef<std::string> kernels);

/// Links the module for a GPU, and gives its PTX, its cubin or its LLVM IR. It may be null, after
/// an error.
Result<std::string> emitKernels(Session &session, link::LinkedModule *linked,
                                llvm::ArrayRef<File> libraries,
                                const link::Destination &destination, OutputKind kind);

/// One kernel for each piece of the module's code: those of each dispatch's last variant, and any
/// that no plan launches.
std::vector<std::string> getRepresentativeKernels(mlir::ModuleOp module);

/// Lowers one of the CPU's kernels, and gives its object file.
Result<std::string> compileCpuKernel(Session &session, const mlir::SymbolTable &symbols,
                                     const std::string &kernel, llvm::ArrayRef<File> libraries,
                                     const InstructionSet &set, StageTimes &times);

} // namespace kernelfuse
