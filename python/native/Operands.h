// Python's tensors and numbers, as the DLTensors of one call.
#pragma once

#include "kernelfuse/runtime.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <vector>

namespace kernelfuse::python {

using Memory = nanobind::ndarray<nanobind::ro>;

class Operands {
public:
  /// Each is a float, an integer, a DLPack capsule or a buffer. A complex tensor becomes a real one
  /// with a last dimension of 2. `scalars` tells which of the first ones the program takes by
  /// value.
  Operands(const nanobind::list &values, const std::vector<bool> &scalars);

  const std::vector<DLTensor> &getTensors() const { return tensors; }
  /// Equal for two calls if a binding of one is a binding of the other.
  const std::vector<int64_t> &getFingerprint() const { return words; }
  /// Gives up what holds the tensors' memory, and keeps their description.
  std::vector<Memory> disown() { return std::move(owners); }

private:
  void addNumber(DLDataTypeCode code, int64_t bits);
  void addTensor(Memory memory, bool isScalar);

  std::vector<Memory> owners;
  std::vector<DLTensor> tensors;
  /// The tensors point into it, so it never grows past what is reserved.
  std::vector<int64_t> words;
};

} // namespace kernelfuse::python
