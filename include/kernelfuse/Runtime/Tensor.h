// Strided views of memory, and host memory that owns its bytes.
#pragma once

#include "kernelfuse/Artifact/Artifact_generated.h"
#include "kernelfuse/Support/Status.h"

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kernelfuse {

using format::ElementType;
using Shape = std::vector<int64_t>;

/// i1 takes a byte.
int getByteSize(ElementType type);
bool isFloat(ElementType type);
std::string_view getName(ElementType type);
/// As in `2x?xf32`.
std::string describe(ElementType type, std::span<const int64_t> shape);
/// Fails for a negative size, or a count past the limit.
Result<int64_t> countElements(std::span<const int64_t> shape);
/// The strides of a packed, row-major tensor.
Shape getPackedStrides(std::span<const int64_t> shape);

/// Addresses from `begin` up to `end`.
struct Range {
  uintptr_t begin = 0, end = 0;
  bool holds(uintptr_t address, size_t bytes) const {
    return address >= begin && address <= end && bytes <= end - address;
  }
};

/// A view. A scalar argument has rank 0, and its data is always host memory.
struct Tensor {
  ElementType type = ElementType::F32;
  void *data = nullptr;
  Shape shape;
  /// In elements. They may be 0 or negative.
  Shape strides;

  bool isEmpty() const;
  /// From its lowest byte to past its highest.
  Range getRange() const;
  bool operator==(const Tensor &) const = default;
};

/// Memory that is released with its last owner.
using Memory = std::shared_ptr<void>;

/// A view, with the memory that it looks into.
struct OwnedTensor {
  Tensor view;
  Memory memory;
};

/// A packed tensor in zeroed host memory.
Result<OwnedTensor> allocateOnHost(ElementType type, Shape shape);

} // namespace kernelfuse
