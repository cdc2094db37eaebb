// The work of kernel-import-ops.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace kernelfuse {

/// That pass loads several large dialects, so the compiler leaves it out where it can.
bool needsImport(mlir::ModuleOp module);

/// It needs the dialects of the pass to be loaded.
mlir::LogicalResult importOps(mlir::ModuleOp module);

/// Lets StableHLO be read in the generic form. Not for a registry that has its own dialects.
void registerOpaqueStableHlo(mlir::DialectRegistry &registry);

} // namespace kernelfuse
