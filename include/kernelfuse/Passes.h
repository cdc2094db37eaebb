// Declares every pass. Passes.td describes them.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace kernelfuse {
#define GEN_PASS_DECL
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse
