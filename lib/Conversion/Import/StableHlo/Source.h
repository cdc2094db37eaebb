// An op of StableHLO or CHLO, read by its name and its attributes alone. No dialect has verified
// it.
#pragma once

#include "kernelfuse/Dialect/Kernel/IR/Tensors.h"

namespace kernelfuse::import::hlo {

using Dims = llvm::SmallVector<int64_t>;

bool isHlo(mlir::Operation *op);
/// Without the dialect's, or empty for an op of another dialect.
llvm::StringRef getName(mlir::Operation *op);
/// The same, but for CHLO's ops that JAX wraps in a composite or a custom call, it is their own.
llvm::StringRef getFunctionName(mlir::Operation *op);
/// With signless integers.
mlir::Type toSignless(mlir::Type type);

/// An array or a dense attribute of integers, or `count` times `fill` if the op has none.
Dims getIntegers(mlir::Operation *op, llvm::StringRef name, size_t count = 0, int64_t fill = 0);
/// -1 if the op has none.
int64_t getInteger(mlir::Operation *op, llvm::StringRef name);
/// The numbers of a field, as of `offset_dims` in `#stablehlo.gather<offset_dims = [1]>`.
Dims getField(mlir::Operation *op, llvm::StringRef name, llvm::StringRef field);
/// As `LT` of `#stablehlo<comparison_direction LT>`.
std::string getCase(mlir::Operation *op, llvm::StringRef name);

/// Whether they are distinct dimensions of so many.
bool areDimensions(llvm::ArrayRef<int64_t> dimensions, int64_t rank);
/// The dimensions that are not among these, in order.
Dims listOthers(llvm::ArrayRef<int64_t> dimensions, int64_t rank);

} // namespace kernelfuse::import::hlo
