// The state of `logaddexp`. A pair (top, excess) stands for top + log(1 + excess), so combining
// takes one exponential and no logarithm. Keeping the 1 apart keeps a tiny excess exact.
#pragma once

#include "kernelfuse/Emit/Emitter.h"

namespace kernelfuse::kernel {

// A state holds all its tops, and then all their excesses.

Values addScaledSums(Emitter &e, mlir::ValueRange earlier, mlir::ValueRange later);
Values takeLogarithms(Emitter &e, mlir::ValueRange state);

} // namespace kernelfuse::kernel
