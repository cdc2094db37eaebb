// The simulated GPU's memory: host memory whose bounds are known to the byte.
#pragma once

#include "kernelfuse/Runtime/Tensor.h"

#include <map>
#include <mutex>

namespace kernelfuse::simulator {

struct Range {
  uintptr_t begin = 0, end = 0;
  bool holds(uintptr_t address, size_t bytes) const {
    return address >= begin && address <= end && bytes <= end - address;
  }
};

void poison(void *memory, size_t bytes);

class Heap : public std::enable_shared_from_this<Heap> {
public:
  /// Poisoned, and aligned as a GPU's allocations are.
  Result<Memory> allocate(size_t bytes);
  /// The last buffer that starts at or below the address, or an empty range.
  Range find(uintptr_t address) const;

private:
  mutable std::mutex changing;
  std::map<uintptr_t, uintptr_t> buffers;
};

} // namespace kernelfuse::simulator
