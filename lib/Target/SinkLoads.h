// Keeps a kernel with very many operands from holding them all at once.
#pragma once

#include "llvm/IR/Function.h"

namespace kernelfuse {

/// An op that fusion cannot split has all its operands loaded before it. Where they are more than
/// the registers, ptxas takes minutes to spill them. So each then moves down to its use.
void sinkLoads(llvm::Function &function);

} // namespace kernelfuse
