// Between DLPack's tensors and the runtime's.
#pragma once

#include "kernelfuse/Runtime/Tensor.h"
#include "kernelfuse/runtime.h"

namespace kernelfuse {

DLDataType toDLPack(ElementType type);
/// The result points into `tensor`.
DLTensor toDLPack(const Tensor &tensor, DLDevice device);

/// Unsigned integers are taken by their bits. The error is to follow the tensor's name.
Result<ElementType> fromDLPack(DLDataType type);
Result<Tensor> fromDLPack(const DLTensor &tensor);

} // namespace kernelfuse
