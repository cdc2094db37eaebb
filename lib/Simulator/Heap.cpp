// The simulated GPU's memory.

#include "Heap.h"

#include "kernelfuse/Simulator/Simulator.h"

#include <algorithm>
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

static Range findLast(const std::map<uintptr_t, uintptr_t> &ranges, uintptr_t address) {
  auto after = ranges.upper_bound(address);
  return after == ranges.begin() ? Range()
                                 : Range{std::prev(after)->first, std::prev(after)->second};
}

void Heap::borrow(std::vector<Range> ranges) {
  std::ranges::sort(ranges, {}, &Range::begin);
  std::scoped_lock lock(changing);
  borrowed.clear();
  for (const Range &range : ranges) {
    if (range.begin == range.end || findLast(buffers, range.begin).holds(range.begin, 1))
      continue;
    Range last = findLast(borrowed, range.begin);
    uintptr_t &end = borrowed[last.holds(range.begin, 1) ? last.begin : range.begin];
    end = std::max(end, range.end);
  }
}

Range Heap::find(uintptr_t address) const {
  std::scoped_lock lock(changing);
  Range own = findLast(buffers, address), other = findLast(borrowed, address);
  if (own.holds(address, 1) != other.holds(address, 1))
    return own.holds(address, 1) ? own : other;
  return own.begin > other.begin ? own : other;
}

} // namespace kernelfuse::simulator
