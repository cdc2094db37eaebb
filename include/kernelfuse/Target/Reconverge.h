// Works around a fault of ptxas with calls of recursive functions.
#pragma once

#include "llvm/IR/Function.h"

namespace kernelfuse {

/// ptxas 13.0 takes it that the lanes which enter a call leave it together, and shuffles with no
/// check. But it lets them part in a recursive function. This makes them meet after each call.
void reconvergeAfterCalls(llvm::Function &kernel);

} // namespace kernelfuse
