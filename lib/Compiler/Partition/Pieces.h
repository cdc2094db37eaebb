// Cuts one block into the pieces that become programs, and moves them out.
#pragma once

#include "Support.h"

namespace kernelfuse::partition {

/// Gives the foreign ops, whose regions are left as they are. The programs are named after
/// `function`, and stand before it.
llvm::SmallVector<mlir::Operation *> outlineBlock(mlir::Block &block, mlir::func::FuncOp function,
                                                  Support &support);

} // namespace kernelfuse::partition
