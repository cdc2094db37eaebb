// Python's tensors and numbers, as the DLTensors of one call.
#pragma once

#include "kernelfuse/kernelfuse.hpp"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

namespace kernelfuse::python {

using Memory = nanobind::ndarray<nanobind::ro>;

/// In elements, and with its sign.
int64_t getStride(const Memory &memory, size_t dimension);

/// One of the program's arguments, or after those one of its results.
const KfOperand &getOperand(const kf::Program &program, size_t number);

class Operands {
public:
  /// Each value is a float, an integer, a DLPack capsule, a buffer, or a tensor with an exchange
  /// table, which must outlive the call. A complex tensor becomes a real one with a last dimension
  /// of 2.
  explicit Operands(const nanobind::list &values);
  /// A value may also be a layout, for a tensor in `place` that does not exist: its shape, its
  /// strides, and its distance in bytes from an aligned address. The values are the program's
  /// arguments, and then its results. If those are left out, they are packed, or else in place.
  Operands(const nanobind::list &values, const kf::Program &program, DLDevice place);

  const kf::Tensors &getTensors() const { return tensors; }
  /// The arguments, and the results.
  std::pair<kf::Tensors, kf::Tensors> separate(const kf::Program &program) const;
  /// Gives up what holds the tensors' memory, and keeps their description.
  std::vector<Memory> disown() { return std::move(owners); }

private:
  void reserve(size_t count);
  void add(nanobind::handle value);
  void addNumber(DLDataTypeCode code, int64_t bits);
  void addMemory(Memory memory);
  void addTensor(const DLTensor &given);
  void addAbsent(const kf::Tensor &tensor, int64_t offset);
  int64_t *store(const kf::Shape &values);

  std::vector<Memory> owners;
  kf::Tensors tensors;
  /// The tensors point into it, so it never grows past what is reserved.
  std::vector<int64_t> words;
};

/// For each tensor a layout, and for each scalar argument its value.
nanobind::list listLayouts(const kf::Program &program, const kf::Tensors &tensors);

} // namespace kernelfuse::python
