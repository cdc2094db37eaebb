// Does the wrapping arithmetic of narrow integers in whole registers.
#pragma once

#include "llvm/IR/Function.h"

namespace kernelfuse {

/// Gives whether it found any, and so left dead code.
bool widenIntegers(llvm::Function &function);

} // namespace kernelfuse
