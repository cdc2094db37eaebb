// What the runtime has finished with, until it can be given back.
#pragma once

#include "Driver.h"

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

namespace kernelfuse {

/// Things are dropped where they cannot be released: while the GPU still uses them, during a
/// capture, or on a thread of the driver's that may not call CUDA. And freeing memory or a module
/// waits until the whole GPU is idle, so it is done seldom, and many at a time.
///
/// `poll`, `free` and `drain` need the context entered.
class Releases : public std::enable_shared_from_this<Releases> {
public:
  explicit Releases(const Driver &driver) : driver(driver) {}

  /// Shares `handle`. When its last owner drops it, `release` is left for `free`.
  template <typename T, typename Release>
  std::shared_ptr<T> own(T *handle, size_t bytes, Release release) {
    ++handles;
    return {handle, [self = shared_from_this(), bytes, release](T *dropped) {
              self->queue([release, dropped] { release(dropped); }, bytes);
            }};
  }

  /// Keeps the resources until the work before `fence` has finished.
  void retire(Driver::Event fence, std::shared_ptr<void> resources);
  /// Keeps them for as long as the result lives, which may end on any thread.
  std::shared_ptr<void> lend(std::shared_ptr<void> resources);

  /// Drops the resources whose time has come. It never waits, and frees nothing of the driver's.
  void poll();
  void free();
  /// Waits for every fence, and then frees.
  Status drain();

  /// Whether so much has been dropped that `free` is worth its wait.
  bool isDue() const { return droppedBytes > (size_t{16} << 20) || droppedHandles > 64; }
  bool hasLoans() const { return loans > 0; }
  bool hasHandles() const { return handles > 0; }

private:
  struct Retired {
    Driver::Event fence;
    std::shared_ptr<void> resources;
  };
  void queue(std::function<void()> release, size_t bytes);
  std::vector<Retired> takeRetired();

  const Driver driver;
  std::mutex changing;
  /// Held while the retired are off their list. A caller's allocator may call back in under it.
  std::recursive_mutex sorting;
  std::vector<Retired> retired;
  std::vector<std::function<void()>> dropped;
  std::atomic<size_t> handles = 0, loans = 0, retirees = 0, droppedBytes = 0, droppedHandles = 0;
};

} // namespace kernelfuse
