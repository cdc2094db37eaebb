// The values that an op takes from outside itself.
#pragma once

#include "mlir/IR/Operation.h"
#include "llvm/ADT/SetVector.h"

namespace kernelfuse {

/// Its operands, then what its regions use. Unlike upstream's, this also works on a detached op.
inline llvm::SetVector<mlir::Value> getUsedValues(mlir::Operation *op) {
  llvm::SetVector<mlir::Value> used;
  op->walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation *inner) {
    for (mlir::Value operand : inner->getOperands())
      if (mlir::Operation *owner = operand.getParentBlock()->getParentOp();
          !owner || !op->isAncestor(owner))
        used.insert(operand);
  });
  return used;
}

} // namespace kernelfuse
