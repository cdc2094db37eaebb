// The derivatives of the scalar ops. Both modes use the same ones.
#pragma once

#include "Real.h"

namespace kernelfuse::kernel {

/// Whether the op's float results have no slope, as they go in steps or are told to.
bool isFlat(mlir::Operation *op);

/// The derivative of a result by an operand, times `linear`. Nothing if the op has no rule.
std::optional<Linear> applySlope(Emitter &e, mlir::OpResult result, unsigned operand, Linear linear,
                                 bool splitsTies);

} // namespace kernelfuse::kernel
