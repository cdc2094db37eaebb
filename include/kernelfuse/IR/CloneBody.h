// Copies the ops of a body to another place.
#pragma once

#include "mlir/IR/Builders.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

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

/// The same for a combiner, with copies of the constants that it uses from outside.
inline llvm::SmallVector<mlir::Value> cloneCombiner(mlir::OpBuilder &builder, mlir::Region &body,
                                                    mlir::ValueRange earlier,
                                                    mlir::ValueRange later) {
  mlir::IRMapping mapping;
  llvm::SetVector<mlir::Value> constants;
  mlir::getUsedValuesDefinedAbove(body, constants);
  for (mlir::Value constant : constants)
    builder.clone(*constant.getDefiningOp(), mapping);
  return cloneBody(builder, body.front(),
                   llvm::to_vector(llvm::concat<mlir::Value>(earlier, later)), mapping);
}

} // namespace kernelfuse
