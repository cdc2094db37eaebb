// Pinned memory for uploads.

#include "Staging.h"

#include <bit>

namespace kernelfuse {

static constexpr size_t leastBytes = 4096, maxSpare = 64;

Result<Memory> allocatePinned(const Driver &driver, Releases &releases, size_t bytes) {
  void *address = nullptr;
  KERNELFUSE_TRY(driver.check(driver.cuMemHostAlloc(&address, bytes, CU_MEMHOSTALLOC_DEVICEMAP),
                              "pin memory"));
  return releases.own(address, bytes, driver.cuMemFreeHost);
}

Result<Memory> Staging::take(const Driver &driver, Releases &releases, size_t bytes) {
  bytes = std::bit_ceil(std::max(bytes, leastBytes));
  Memory buffer;
  if (std::scoped_lock lock(changing); auto found = spare.extract(bytes))
    buffer = std::move(found.mapped());
  if (!buffer) {
    KERNELFUSE_LET(fresh, allocatePinned(driver, releases, bytes));
    buffer = std::move(fresh);
  }
  return Memory(buffer.get(), [self = shared_from_this(), bytes, buffer](void *) mutable {
    Memory returned = std::move(buffer);
    std::scoped_lock lock(self->changing);
    if (self->spare.size() < maxSpare)
      self->spare.emplace(bytes, std::move(returned));
  });
}

void Staging::clear() {
  std::scoped_lock lock(changing);
  spare.clear();
}

} // namespace kernelfuse
