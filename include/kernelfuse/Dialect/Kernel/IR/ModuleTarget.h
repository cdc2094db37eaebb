// The architecture and parameter budget that a module is compiled for.
#pragma once

#include "kernelfuse/Target/Architecture.h"

#include "mlir/IR/BuiltinOps.h"

namespace kernelfuse {

struct ModuleTarget {
  const Architecture *architecture;
  int64_t budget;

  /// Takes each from the arguments, else from the module's attributes, else from the defaults.
  static mlir::FailureOr<ModuleTarget> get(mlir::ModuleOp module, llvm::StringRef arch = "",
                                           int64_t budget = 0);
  void attach(mlir::ModuleOp module) const;
};

} // namespace kernelfuse
