// What the IR shows about how a tensor varies along one of its dimensions.
#pragma once

#include "mlir/IR/Value.h"

namespace kernelfuse::kernel {

/// False stands for "not known".
struct Variation {
  bool isConstant = false, isDistinct = false, isNonNegative = false;
};

/// The dimension is counted from the last, which is 0, as shapes align from the right.
Variation findVariation(mlir::Value value, int64_t fromEnd);

} // namespace kernelfuse::kernel
