// Keeps documents that nest too deeply from MLIR's language server, whose parser would overflow its
// stack.
#pragma once

#include "mlir/IR/DialectRegistry.h"

namespace kernelfuse::tools {

/// From now on, standard input passes through the screen. `flags` are the server's.
bool screenDocuments(llvm::ArrayRef<char *> flags, mlir::DialectRegistry &registry);

} // namespace kernelfuse::tools
