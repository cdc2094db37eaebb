// The simulated GPU's memory.

#include "Heap.h"

#include "kernelfuse/Simulator/Simulator.h"

#include <cstdlib>

namespace kernelfuse::simulator {

void poison(void *memory, size_t bytes) {
  auto *to = static_cast<uint8_t *>(memory);
  for (size_t i = 0; i < bytes; ++i)
    to[i] = static_cast<uint8_t>(poisonPattern >> (i % 2 * 8));
}

Result<Memory> Heap::allocate(size_t bytes) {
  constexpr size_t alignment = 256;
  if (bytes == 0)
    return Memory();
  // With a gap after it, so that a small overrun never lands in the next buffer.
  void *memory = std::aligned_alloc(alignment, (bytes / alignment + 2) * alignment);
  if (!memory)
    return makeError(StatusCode::OutOfMemory, "the simulator has no memory for ", bytes,
                     " bytes; use smaller sizes");
  poison(memory, bytes);
  auto address = reinterpret_cast<uintptr_t>(memory);
  std::scoped_lock lock(changing);
  buffers[address] = address + bytes;
  return Memory(memory, [heap = shared_from_this(), address](void *dropped) {
    std::scoped_lock releasing(heap->changing);
    heap->buffers.erase(address);
    std::free(dropped);
  });
}

Range Heap::find(uintptr_t address) const {
  std::scoped_lock lock(changing);
  auto after = buffers.upper_bound(address);
  if (after == buffers.begin())
    return {};
  --after;
  return {after->first, after->second};
}

} // namespace kernelfuse::simulator
