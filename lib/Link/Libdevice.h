// NVIDIA's library of math functions, as LLVM bitcode.
#pragma once

#include "kernelfuse/Support/Status.h"

#include "llvm/IR/Module.h"

namespace kernelfuse::link {

inline bool isLibdeviceName(llvm::StringRef name) { return name.starts_with("__nv_"); }

/// Turns the intrinsics for transcendental functions, which the back end lacks, into calls.
void callLibdeviceForMath(llvm::Module &module);

std::vector<std::string> getLibdevicePaths();

/// Its functions are read when they are needed. Null if it is not found.
Result<std::unique_ptr<llvm::Module>> openLibdevice(llvm::LLVMContext &context);

} // namespace kernelfuse::link
