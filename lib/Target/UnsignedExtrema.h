// Works around a fault of ptxas with a negation in a chain of signed minima or maxima.
#pragma once

#include "llvm/IR/Function.h"

namespace kernelfuse {

/// For sm_90 and sm_100, ptxas assembles `max(max(a, -b), c)` as one instruction of three operands,
/// and drops the sign of `b`. It finds negations that LLVM does not, and is right on unsigned
/// integers. So such an op becomes an unsigned one, on operands whose sign bits are flipped. That
/// is done for every target, as a driver may assemble old PTX for a new GPU.
void makeExtremaUnsigned(llvm::Function &function);

} // namespace kernelfuse
