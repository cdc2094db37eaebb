// Pinned memory for uploads, as CUDA may make the host wait for a copy from any other.
#pragma once

#include "Releases.h"
#include "kernelfuse/Runtime/Tensor.h"

#include <map>

namespace kernelfuse {

/// It needs the context entered.
Result<Memory> allocatePinned(const Driver &driver, Releases &releases, size_t bytes);

/// Pinning is slow, and unpinning waits for the GPU, so buffers are used again.
class Staging : public std::enable_shared_from_this<Staging> {
public:
  /// The buffer comes back when it is dropped, on any thread. It needs the context entered.
  Result<Memory> take(const Driver &driver, Releases &releases, size_t bytes);
  /// Drops the buffers that have come back.
  void clear();

private:
  std::mutex changing;
  /// By size.
  std::multimap<size_t, Memory> spare;
};

} // namespace kernelfuse
