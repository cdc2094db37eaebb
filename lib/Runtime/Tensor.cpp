// Element types, shapes and host tensors.

#include "kernelfuse/Runtime/Tensor.h"

#include "kernelfuse/Support/Limits.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace kernelfuse {

namespace {
struct TypeFacts {
  std::string_view name;
  int bytes;
  bool isFloat = false;
};
} // namespace

static constexpr auto facts = std::to_array<TypeFacts>({{"i1", 1},
                                                        {"i8", 1},
                                                        {"i16", 2},
                                                        {"i32", 4},
                                                        {"i64", 8},
                                                        {"f16", 2, true},
                                                        {"bf16", 2, true},
                                                        {"f32", 4, true},
                                                        {"f64", 8, true}});
static_assert(facts.size() == static_cast<size_t>(ElementType::MAX) + 1, "each type needs a row");

static const TypeFacts &getFacts(ElementType type) { return facts[static_cast<size_t>(type)]; }
int getByteSize(ElementType type) { return getFacts(type).bytes; }
bool isFloat(ElementType type) { return getFacts(type).isFloat; }
std::string_view getName(ElementType type) { return getFacts(type).name; }

std::string describe(ElementType type, std::span<const int64_t> shape) {
  std::string text;
  for (int64_t size : shape)
    text += (size < 0 ? "?" : std::to_string(size)) + "x";
  return text.append(getName(type));
}

Result<int64_t> countElements(std::span<const int64_t> shape) {
  // Empty dimensions are left out of the limit, so that no stride can overflow either.
  int64_t count = 1;
  bool empty = false;
  for (int64_t size : shape) {
    if (size < 0)
      return invalidInput("a tensor has the size ", size, "; sizes must be 0 or more");
    empty |= size == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > maxElements)
      return invalidInput("a tensor has more than the limit of 2^48 elements; use smaller sizes");
  }
  return empty ? 0 : count;
}

Shape getPackedStrides(std::span<const int64_t> shape) {
  Shape strides(shape.size(), 1);
  for (size_t d = shape.size(); d > 1; --d)
    strides[d - 2] = strides[d - 1] * shape[d - 1];
  return strides;
}

bool Tensor::isEmpty() const { return std::ranges::find(shape, 0) != shape.end(); }

Range Tensor::getRange() const {
  auto address = reinterpret_cast<uintptr_t>(data);
  if (isEmpty())
    return {address, address};
  uintptr_t bytes = getByteSize(type);
  Range range{address, address + bytes};
  for (size_t d = 0; d < shape.size(); ++d)
    (strides[d] < 0 ? range.begin : range.end) += bytes * strides[d] * (shape[d] - 1);
  return range;
}

Result<OwnedTensor> allocateOnHost(ElementType type, Shape shape) {
  KERNELFUSE_LET(count, countElements(shape));
  Memory memory(std::calloc(std::max<int64_t>(count, 1), getByteSize(type)), std::free);
  if (!memory)
    return makeError(StatusCode::OutOfMemory, "the host has no memory for a tensor of ",
                     describe(type, shape), "; use smaller sizes");
  Shape strides = getPackedStrides(shape);
  return OwnedTensor{{type, memory.get(), std::move(shape), std::move(strides)}, memory};
}

} // namespace kernelfuse
