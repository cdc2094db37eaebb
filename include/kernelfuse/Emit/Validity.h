// Gives any combiner an identity, by adding a flag that says whether a state holds anything.
#pragma once

#include "kernelfuse/Emit/Emitter.h"

namespace kernelfuse {

using CombinerBuilder =
    llvm::function_ref<Values(mlir::ValueRange earlier, mlir::ValueRange later)>;

/// Combines two states whose last value is the flag. One whose flag is false changes nothing.
inline Values combineIfValid(Emitter &e, mlir::ValueRange earlier, mlir::ValueRange later,
                             CombinerBuilder combine) {
  Int hasEarlier = e(earlier.back()), hasLater = e(later.back());
  Values both = combine(earlier.drop_back(), later.drop_back());
  Values state = e.selectEach(hasLater, e.selectEach(hasEarlier, both, later.drop_back()),
                              earlier.drop_back());
  state.push_back(hasEarlier | hasLater);
  return state;
}

} // namespace kernelfuse
