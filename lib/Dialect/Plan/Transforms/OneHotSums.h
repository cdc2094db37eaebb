// Computes the sums whose terms are all equal but one, as in the gradient of a cross entropy.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"

namespace kernelfuse::plan {

/// Replaces each sum of floats whose terms vary only by whether their index is a given one.
void foldOneHotSums(FusedOp fused, const mlir::SymbolTable &symbols);

} // namespace kernelfuse::plan
