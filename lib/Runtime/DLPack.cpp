// Between DLPack's tensors and the runtime's.

#include "kernelfuse/Runtime/DLPack.h"

#include "kernelfuse/Support/Limits.h"

namespace kernelfuse {

DLDataType toDLPack(ElementType type) {
  uint8_t code = isFloat(type) ? kDLFloat : kDLInt;
  if (type == ElementType::I1 || type == ElementType::BF16)
    code = type == ElementType::I1 ? uint8_t{KfDLBool} : uint8_t{kDLBfloat};
  return {code, static_cast<uint8_t>(getByteSize(type) * 8), 1};
}

DLTensor toDLPack(const Tensor &tensor, DLDevice device) {
  return {tensor.data,
          device,
          static_cast<int32_t>(tensor.shape.size()),
          toDLPack(tensor.type),
          const_cast<int64_t *>(tensor.shape.data()),
          const_cast<int64_t *>(tensor.strides.data()),
          0};
}

Result<ElementType> fromDLPack(DLDataType type) {
  for (ElementType each : format::EnumValuesElementType())
    if (DLDataType own = toDLPack(each);
        own.code == (type.code == kDLUInt ? uint8_t{kDLInt} : type.code) && own.bits == type.bits &&
        type.lanes == 1)
      return each;
  return invalidInput("has the DLPack type of code ", +type.code, ", with ", +type.bits,
                      " bits and ", type.lanes,
                      " lane(s); use bool, an integer of 8 to 64 bits, f16, bf16, f32 or f64");
}

Result<Tensor> fromDLPack(const DLTensor &tensor) {
  KERNELFUSE_LET(type, fromDLPack(tensor.dtype));
  if (tensor.ndim < 0 || tensor.ndim > maxRank || (tensor.ndim > 0 && !tensor.shape))
    return invalidInput("has ndim ", tensor.ndim, tensor.shape ? "" : " and no shape",
                        "; give it 0 to ", maxRank, " sizes");
  uintptr_t address =
      tensor.data ? reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset : 0;
  Tensor view{type, reinterpret_cast<void *>(address), {tensor.shape, tensor.shape + tensor.ndim}};
  if (Result<int64_t> count = countElements(view.shape); !count.ok())
    return invalidInput("is refused: ", getErrorText(count.getStatus()));
  view.strides = tensor.strides ? Shape(tensor.strides, tensor.strides + tensor.ndim)
                                : getPackedStrides(view.shape);
  for (size_t d = 0; d < view.shape.size(); ++d) {
    // No memory spans more, and below this no sum of offsets can overflow.
    constexpr int64_t maxReach = int64_t{1} << 56;
    if (int64_t most = maxReach / std::max<int64_t>(view.shape[d], 1);
        view.shape[d] > 1 && (view.strides[d] > most || view.strides[d] < -most))
      return invalidInput("has the stride ", view.strides[d],
                          ", which reaches past any memory; give strides in elements");
  }
  return view;
}

} // namespace kernelfuse
