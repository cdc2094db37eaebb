// Packs a state into 32-bit words, which is how shuffles, shared memory and look-back carry it.
#pragma once

#include "kernelfuse/Emit/Emitter.h"

namespace kernelfuse {

int countWords(mlir::TypeRange state);
Values packWords(Emitter &e, mlir::ValueRange state);
Values unpackWords(Emitter &e, mlir::ValueRange words, mlir::TypeRange state);

} // namespace kernelfuse
