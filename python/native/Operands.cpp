// Reads operands without copying their elements.

#include "Operands.h"

#include "Exchange.h"

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <bit>

namespace nb = nanobind;

namespace kernelfuse::python {

static constexpr size_t maxRank = 8;
/// No kernel's choice depends on more of an address than its distance from a multiple of this.
static constexpr uintptr_t mostAlignment = 256;

using Layout = std::tuple<kf::Shape, kf::Shape, int64_t>;

static void requireRank(size_t rank) {
  if (rank > maxRank)
    throw nb::value_error("a tensor has too many dimensions; merge some, to at most 8");
}

/// CuPy divides a negative stride in bytes as an unsigned number. Multiplying restores its sign.
int64_t getStride(const Memory &memory, size_t dimension) {
  uint64_t bytes = std::max<uint64_t>(memory.itemsize(), 1);
  return static_cast<int64_t>(static_cast<uint64_t>(memory.stride(dimension)) * bytes) /
         static_cast<int64_t>(bytes);
}

const KfOperand &getOperand(const kf::Program &program, size_t number) {
  size_t arguments = kfProgramGetArgumentCount(program.get());
  const KfOperand *operand = number < arguments
                                 ? kfProgramGetArgument(program.get(), number)
                                 : kfProgramGetResult(program.get(), number - arguments);
  if (!operand)
    throw nb::value_error("there are more values than the program has operands");
  return *operand;
}

void Operands::reserve(size_t count) {
  owners.reserve(count);
  tensors.reserve(count);
  words.reserve(count * 2 * maxRank);
}

Operands::Operands(const nb::list &values) {
  reserve(values.size());
  for (nb::handle value : values)
    add(value);
}

Operands::Operands(const nb::list &values, const kf::Program &program, DLDevice place) {
  size_t arguments = kfProgramGetArgumentCount(program.get());
  reserve(values.size() + kfProgramGetResultCount(program.get()));
  for (nb::handle value : values) {
    if (!nb::isinstance<nb::tuple>(value)) {
      add(value);
      continue;
    }
    auto [shape, strides, offset] = nb::cast<Layout>(value);
    addAbsent({nullptr, place, getOperand(program, tensors.size()).dtype, shape, strides}, offset);
  }
  if (values.size() == arguments)
    for (kf::Tensor &result : program.inferResults(tensors)) {
      result.device = place;
      addAbsent(result, 0);
    }
  // A result with no memory of its own is in place, if it can be.
  for (size_t i = 0; i < std::min(arguments, values.size()); ++i) {
    int32_t alias = getOperand(program, i).alias;
    size_t at = arguments + alias;
    if (alias >= 0 && at < tensors.size() &&
        (at >= values.size() || nb::isinstance<nb::tuple>(values[at])))
      tensors[at] = tensors[i];
  }
}

std::pair<kf::Tensors, kf::Tensors> Operands::separate(const kf::Program &program) const {
  auto middle =
      tensors.begin() +
      static_cast<ptrdiff_t>(std::min(kfProgramGetArgumentCount(program.get()), tensors.size()));
  return {{tensors.begin(), middle}, {middle, tensors.end()}};
}

void Operands::add(nb::handle value) {
  if (PyFloat_Check(value.ptr()))
    addNumber(kDLFloat, std::bit_cast<int64_t>(nb::cast<double>(value)));
  else if (PyLong_Check(value.ptr()))
    addNumber(kDLInt, nb::cast<int64_t>(value));
  else if (std::optional<DLTensor> tensor = borrowTensor(value))
    addTensor(*tensor);
  else
    addMemory(nb::cast<Memory>(value, /*convert=*/false));
}

void Operands::addNumber(DLDataTypeCode code, int64_t bits) {
  tensors.push_back({.data = &words.emplace_back(bits),
                     .device = {kDLCPU, 0},
                     .dtype = {static_cast<uint8_t>(code), 64, 1}});
}

void Operands::addMemory(Memory memory) {
  requireRank(memory.ndim());
  std::array<int64_t, maxRank> shape{}, strides{};
  for (size_t d = 0; d < memory.ndim(); ++d) {
    shape[d] = static_cast<int64_t>(memory.shape(d));
    strides[d] = getStride(memory, d);
  }
  nb::dlpack::dtype type = memory.dtype();
  addTensor({.data = const_cast<void *>(memory.data()),
             .device = {static_cast<DLDeviceType>(memory.device_type()), memory.device_id()},
             .ndim = static_cast<int32_t>(memory.ndim()),
             .dtype = {type.code, type.bits, type.lanes},
             .shape = shape.data(),
             .strides = strides.data()});
  owners.push_back(std::move(memory));
}

void Operands::addTensor(const DLTensor &given) {
  bool isComplex = given.dtype.code == kDLComplex;
  DLTensor tensor = given;
  tensor.data = static_cast<char *>(given.data) + std::exchange(tensor.byte_offset, 0);
  tensor.ndim += isComplex ? 1 : 0;
  requireRank(tensor.ndim);
  if (isComplex)
    tensor.dtype = {kDLFloat, static_cast<uint8_t>(given.dtype.bits / 2), 1};
  tensor.shape = words.data() + words.size();
  for (int32_t d = 0; d < tensor.ndim; ++d)
    words.push_back(d < given.ndim ? given.shape[d] : 2);
  tensor.strides = words.data() + words.size();
  for (int32_t d = 0; d < tensor.ndim; ++d)
    words.push_back(d < given.ndim ? given.strides[d] * (isComplex ? 2 : 1) : 1);
  tensors.push_back(tensor);
}

int64_t *Operands::store(const kf::Shape &values) {
  requireRank(values.size());
  return values.empty() ? nullptr : &*words.insert(words.end(), values.begin(), values.end());
}

/// Its address is so far from the others that no two operands overlap. It is never read.
void Operands::addAbsent(const kf::Tensor &tensor, int64_t offset) {
  if (!tensor.strides.empty() && tensor.strides.size() != tensor.shape.size())
    throw nb::value_error("a layout needs a stride for each size, or none");
  DLTensor &added = tensors.emplace_back(tensor);
  added.data = reinterpret_cast<void *>((tensors.size() << 44) + offset);
  added.shape = store(tensor.shape);
  added.strides = store(tensor.strides);
}

nb::list listLayouts(const kf::Program &program, const kf::Tensors &tensors) {
  nb::list layouts;
  for (const DLTensor &tensor : tensors) {
    auto list = [&](const int64_t *values) {
      return values ? kf::Shape(values, values + tensor.ndim) : kf::Shape();
    };
    if (!getOperand(program, layouts.size()).isScalar)
      layouts.append(Layout(list(tensor.shape), list(tensor.strides),
                            reinterpret_cast<uintptr_t>(tensor.data) % mostAlignment));
    else if (tensor.dtype.code == kDLFloat)
      layouts.append(*static_cast<const double *>(tensor.data));
    else
      layouts.append(*static_cast<const int64_t *>(tensor.data));
  }
  return layouts;
}

} // namespace kernelfuse::python
