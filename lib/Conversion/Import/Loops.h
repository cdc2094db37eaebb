// Views between a linalg op's operands and the space of its loops.
#pragma once

#include "kernelfuse/Dialect/Kernel/IR/Tensors.h"

#include "mlir/IR/AffineMap.h"
#include "mlir/IR/Builders.h"

namespace kernelfuse::import {

/// Whether each index is a loop of its own, or a constant.
bool isPlainIndexing(mlir::AffineMap map);

/// A view with a dimension for each loop, of size 1 where the map does not use it.
mlir::Value viewAsLoops(mlir::ImplicitLocOpBuilder &b, mlir::Value operand, mlir::AffineMap map);

/// The first `size` elements along the axis, or so many times the first.
mlir::Value sliceOrRepeat(kernel::Tensors &t, mlir::Value tensor, int64_t axis, Int size,
                          Int repeats);

/// The way back, for a result. Its constant indices must be 0, in dimensions of size 1.
mlir::Value viewAsResult(mlir::ImplicitLocOpBuilder &b, mlir::Value computed, mlir::AffineMap map,
                         mlir::Type type);

} // namespace kernelfuse::import
