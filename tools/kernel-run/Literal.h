// Tensors as text: `2x2xf32=1,2,3,4`, `11xi32=1` or `f32=0.5`.
#pragma once

#include "kernelfuse/Runtime/Tensor.h"

namespace kernelfuse::tools {

/// Whether the text is meant as a literal, rather than as a path.
bool looksLikeLiteral(std::string_view text);

/// One value fills the tensor. An integer may be given by its signed or its unsigned value.
Result<OwnedTensor> parseLiteral(std::string_view text);

/// Of a packed tensor, with the fewest digits that read back exactly.
std::string printLiteral(const Tensor &tensor);

} // namespace kernelfuse::tools
