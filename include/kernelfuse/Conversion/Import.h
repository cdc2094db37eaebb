// Whether a module holds anything for kernel-import-ops to do.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace kernelfuse {

/// That pass loads several large dialects, so the compiler leaves it out where it can.
bool needsImport(mlir::ModuleOp module);

} // namespace kernelfuse
