// The simulated GPU's memory: host memory whose bounds are known to the byte.
#pragma once

#include "kernelfuse/Runtime/Tensor.h"

#include <map>
#include <mutex>

namespace kernelfuse::simulator {

void poison(void *memory, size_t bytes);

class Heap : public std::enable_shared_from_this<Heap> {
public:
  /// Poisoned, and aligned as a GPU's allocations are.
  Result<Memory> allocate(size_t bytes);
  /// Until the next call, these ranges are buffers too, unless they start in one of the heap's own.
  void borrow(std::vector<Range> ranges);
  /// The buffer that holds the address, or else the last one below it, or an empty range.
  Range find(uintptr_t address) const;

private:
  mutable std::mutex changing;
  std::map<uintptr_t, uintptr_t> buffers, borrowed;
};

} // namespace kernelfuse::simulator
