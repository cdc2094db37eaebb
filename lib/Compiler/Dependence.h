// Through which values a derivative can pass, from a program's results back to its arguments.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kernelfuse {

struct Dependence {
  /// The arguments by which the result may have a derivative other than 0.
  llvm::SmallVector<unsigned> arguments;
  /// The other results whose derivative passes through all that this one's does. Beside one of
  /// those, a cotangent of zeros meets no slope that it would not, such as an infinite one.
  llvm::SmallVector<unsigned> within;
};

/// For each result of a program that has been through `expandPrograms`.
llvm::SmallVector<Dependence> findDependences(mlir::func::FuncOp program);

} // namespace kernelfuse
