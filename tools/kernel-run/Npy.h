// NumPy's .npy files.
#pragma once

#include "kernelfuse/Runtime/Tensor.h"
#include "kernelfuse/Support/File.h"

namespace kernelfuse::tools {

/// Takes versions 1 to 3, in either byte order and either layout. The format has no bf16, so where
/// that is `wanted`, any 2-byte integer or void type is taken for it.
Result<OwnedTensor> readNpy(const File &file, ElementType wanted);

/// What comes before the bytes of a packed tensor. bf16 is written as uint16.
std::string getNpyHeader(const Tensor &tensor);

} // namespace kernelfuse::tools
