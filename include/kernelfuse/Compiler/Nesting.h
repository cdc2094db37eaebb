// MLIR's parser, verifier and printer recurse, so deep nesting is refused before it can overflow
// the stack.
#pragma once

#include "kernelfuse/Support/Status.h"

#include <string_view>

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace kernelfuse {

/// Of the brackets in text, or of the ops in bytecode, which is read with these dialects.
Status checkNesting(std::string_view contents, const std::string &name,
                    const mlir::DialectRegistry &dialects);

} // namespace kernelfuse
