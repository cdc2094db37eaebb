// What the named combiners mean.
#pragma once

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"

namespace kernelfuse::kernel {

/// The type in which a named combiner works: f32 for narrow floats, else the type itself.
mlir::Type getAccumulatorType(mlir::Type element);

/// Converts between an element and its accumulator, in either direction.
mlir::Value convertAccumulator(mlir::OpBuilder &builder, mlir::Location loc, mlir::Value value,
                               mlir::Type type);

bool suits(Combiner combiner, mlir::Type type);
/// Whether every order of combination gives the same bits.
bool isIndependentOfOrder(Combiner combiner, mlir::Type type);
/// The names, for a message.
std::string listCombiners();

mlir::TypedAttr getIdentity(Combiner combiner, mlir::Type type);

mlir::Value buildNamedCombiner(mlir::OpBuilder &builder, mlir::Location loc, Combiner combiner,
                               mlir::Value earlier, mlir::Value later);

/// The named combiner that is built of this op alone, if there is one.
std::optional<Combiner> findNamedCombiner(mlir::Operation *op);

} // namespace kernelfuse::kernel
