// MLIR's element types and constants, as the runtime has them.

#include "kernelfuse/Target/Elements.h"

#include "kernelfuse/Target/ParameterLayout.h"

using namespace mlir;
using kernelfuse::format::ElementType;

namespace kernelfuse {

ElementType translateType(Type element) {
  if (isa<FloatType>(element)) {
    if (element.getIntOrFloatBitWidth() == 16)
      return element.isF16() ? ElementType::F16 : ElementType::BF16;
    return element.isF32() ? ElementType::F32 : ElementType::F64;
  }
  if (element.isInteger(1))
    return ElementType::I1;
  return std::array{ElementType::I8, ElementType::I16, ElementType::I32,
                    ElementType::I64}[llvm::Log2_64(getByteSize(element))];
}

std::vector<uint8_t> getElementBytes(DenseElementsAttr values) {
  if (values.getElementType().isInteger(1))
    return {values.value_begin<bool>(), values.value_end<bool>()};
  return {values.getRawData().begin(), values.getRawData().end()};
}

} // namespace kernelfuse
