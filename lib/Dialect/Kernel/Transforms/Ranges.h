// What the IR shows about the range of a float, or of a tensor's floats.
#pragma once

#include "mlir/IR/Block.h"

#include <cmath>

namespace kernelfuse::kernel {

/// It says nothing about NaN, and leaves rounding aside.
struct Range {
  double getLargest() const { return std::max(-low, high); }

  double low = -INFINITY, high = INFINITY;
  /// Whether it is made of constants, and so takes few values.
  bool isDiscrete = false;
};

Range findRange(mlir::Value value);
/// Of what a body yields.
llvm::SmallVector<Range> findRanges(mlir::Block &body, llvm::ArrayRef<Range> arguments);

} // namespace kernelfuse::kernel
