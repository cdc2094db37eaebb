// Copies the ops of a body to another place.
#pragma once

#include "mlir/IR/Builders.h"
#include "mlir/IR/IRMapping.h"

namespace kernelfuse {

/// Gives what the copy yields. `mapping` has any values from outside that are to be replaced.
inline llvm::SmallVector<mlir::Value> cloneBody(mlir::OpBuilder &builder, mlir::Block &body,
                                                mlir::ValueRange arguments,
                                                mlir::IRMapping mapping = {}) {
  mapping.map(body.getArguments(), arguments);
  for (mlir::Operation &op : body.without_terminator())
    builder.clone(op, mapping);
  return llvm::map_to_vector(body.back().getOperands(),
                             [&](mlir::Value value) { return mapping.lookupOrDefault(value); });
}

} // namespace kernelfuse
