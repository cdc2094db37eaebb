// Computes two 16-bit floats at once, where they end up in one word.
#pragma once

#include "llvm/IR/Function.h"

namespace kernelfuse {

/// Each keeps its rounding. Older targets' back ends split what they have no instruction for.
/// Gives whether it found any, and so left dead code.
bool pairHalves(llvm::Function &function);

} // namespace kernelfuse
