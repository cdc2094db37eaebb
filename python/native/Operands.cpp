// Reads operands without copying their elements.

#include "Operands.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace nb = nanobind;

namespace kernelfuse::python {

static constexpr size_t maxRank = 8;

/// CuPy divides a negative stride in bytes as an unsigned number. Multiplying restores its sign.
static int64_t getStride(const Memory &memory, size_t dimension) {
  uint64_t bytes = std::max<uint64_t>(memory.itemsize(), 1);
  return static_cast<int64_t>(static_cast<uint64_t>(memory.stride(dimension)) * bytes) /
         static_cast<int64_t>(bytes);
}

Operands::Operands(const nb::list &values, const std::vector<bool> &scalars) {
  owners.reserve(values.size());
  tensors.reserve(values.size());
  words.reserve(values.size() * (2 + 2 * maxRank));
  for (nb::handle value : values) {
    if (PyFloat_Check(value.ptr()))
      addNumber(kDLFloat, std::bit_cast<int64_t>(nb::cast<double>(value)));
    else if (PyLong_Check(value.ptr()))
      addNumber(kDLInt, nb::cast<int64_t>(value));
    else
      addTensor(nb::cast<Memory>(value, /*convert=*/false),
                tensors.size() < scalars.size() && scalars[tensors.size()]);
  }
}

void Operands::addNumber(DLDataTypeCode code, int64_t bits) {
  tensors.push_back({.data = &words.emplace_back(bits),
                     .device = {kDLCPU, 0},
                     .dtype = {static_cast<uint8_t>(code), 64, 1}});
}

void Operands::addTensor(Memory memory, bool isScalar) {
  nb::dlpack::dtype type = memory.dtype();
  bool isComplex = type.code == static_cast<uint8_t>(nb::dlpack::dtype_code::Complex);
  size_t rank = memory.ndim() + (isComplex ? 1 : 0);
  if (rank > maxRank)
    throw nb::value_error("a tensor has too many dimensions; merge some, to at most 8");
  DLTensor tensor{.data = const_cast<void *>(memory.data()),
                  .device = {static_cast<DLDeviceType>(memory.device_type()), memory.device_id()},
                  .ndim = static_cast<int32_t>(rank),
                  .dtype = {type.code, type.bits, type.lanes}};
  if (isComplex)
    tensor.dtype = {kDLFloat, static_cast<uint8_t>(type.bits / 2), 1};

  words.push_back(reinterpret_cast<int64_t>(tensor.data));
  // A scalar argument is read when it is bound.
  if (isScalar && rank == 0 && tensor.data && tensor.device.device_type != kDLCUDA)
    tensor.data =
        std::memcpy(&words.emplace_back(0), tensor.data, std::min<size_t>(type.bits / 8, 8));

  tensor.shape = words.data() + words.size();
  for (size_t d = 0; d < rank; ++d)
    words.push_back(d < memory.ndim() ? static_cast<int64_t>(memory.shape(d)) : 2);
  tensor.strides = words.data() + words.size();
  for (size_t d = 0; d < rank; ++d)
    words.push_back(d < memory.ndim() ? getStride(memory, d) * (isComplex ? 2 : 1) : 1);
  tensors.push_back(tensor);
  owners.push_back(std::move(memory));
}

} // namespace kernelfuse::python
