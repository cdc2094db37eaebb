// MLIR's element types and constants, as the runtime has them.
#pragma once

#include "kernelfuse/Artifact/Artifact_generated.h"

#include "mlir/IR/BuiltinAttributes.h"

namespace kernelfuse {

format::ElementType translateType(mlir::Type element);

/// A dense constant's elements, as they lie in memory.
std::vector<uint8_t> getElementBytes(mlir::DenseElementsAttr values);

} // namespace kernelfuse
