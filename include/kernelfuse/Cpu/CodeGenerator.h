// Compiles the CPU's kernels from LLVM IR to machine code.
#pragma once

#include "kernelfuse/Target/InstructionSet.h"

#include "llvm/IR/Module.h"

namespace kernelfuse::cpu {

/// What a kernel may call: the C library's math, SLEEF's, and the copies of blocks. Null if there
/// is no such function.
void *findFunction(llvm::StringRef name);
/// Fails if the module calls SLEEF, and that cannot be loaded.
Status checkMathLibrary(llvm::ArrayRef<llvm::StringRef> called);

/// The processor's model, by which code is tuned.
std::string getProcessorName();

/// Gives an object file. After a failure the module and its context must be leaked.
Result<std::string> generateCode(llvm::Module &module, const InstructionSet &set);

} // namespace kernelfuse::cpu
