// Rewrites the sums that would cost a region a sweep or an exchange for nothing.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/Emit/Emitter.h"
#include "kernelfuse/IR/DistinctFunctions.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kernelfuse::plan {

/// Whether the collective's combiner is that one op, of its two arguments.
template <typename Op>
bool combinesBy(CollectiveOpInterface collective, const mlir::SymbolTable &symbols) {
  mlir::Block &body =
      symbols.lookup<mlir::func::FuncOp>(collective.getCombinerAttr().getAttr()).front();
  auto op = llvm::dyn_cast<Op>(body.front());
  return op && collective->getNumResults() == 1 && op.getLhs() != op.getRhs() &&
         body.getTerminator()->getOperand(0) == op;
}

/// Replaces each sum of floats whose terms vary only by whether their index is a given one.
void foldOneHotSums(FusedOp fused, const mlir::SymbolTable &symbols, Emitter &host);

/// Makes one reduction of `m = max(x)` and `sum(exp(x - m))`, if the region then has one phase.
void foldExponentialSums(FusedOp fused, const mlir::SymbolTable &symbols,
                         DistinctFunctions &combiners);

} // namespace kernelfuse::plan
