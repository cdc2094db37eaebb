// The models that say what upstream's views mean.
#pragma once

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"

namespace kernelfuse::kernel {

void registerTensorViews(mlir::DialectRegistry &registry);
void registerLinalgViews(mlir::DialectRegistry &registry);
void registerViewDerivatives(mlir::DialectRegistry &registry);

/// Attaches `Model`, which has the methods of an indexed op, and `inferSizes` as a static one.
template <typename Op, typename Model>
void attachModel(mlir::MLIRContext *context) {
  struct Sized : SizedOpInterface::ExternalModel<Sized, Op> {
    Exprs inferSizes(mlir::Operation *op, Sizes &sizes, unsigned) const {
      return Model::inferSizes(llvm::cast<Op>(op), sizes);
    }
  };
  Op::template attachInterface<Sized, Model>(*context);
}

} // namespace kernelfuse::kernel
