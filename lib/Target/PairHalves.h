// Computes two 16-bit floats at once, where they end up in one word.
#pragma once

#include "llvm/IR/Function.h"

namespace kernelfuse {

/// Each keeps its rounding. Older targets' back ends split what they have no instruction for.
/// Gives whether it found any, and so left dead code.
bool pairHalves(llvm::Function &function);

/// Rounds an f32 to a bf16 and widens it again in one instruction: as the top of a pair, over a 0.
void roundInPlace(llvm::Function &function);

} // namespace kernelfuse
