// A GPU's primary context, and the handles that wait to be released in it.
#pragma once

#include "Driver.h"

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace kernelfuse {

/// Handles are dropped where CUDA may not be called: during a capture, or in the destructor of a
/// graph's user object. So dropping one only queues its release, and `collect` runs the queue. For
/// the same reason a context is never destroyed: there is one for each GPU that has been opened.
class Context {
public:
  static Result<Context *> get(int ordinal);

  /// Makes the context current on this thread. Until it ends, the thread may also allocate and
  /// load without disturbing a capture, in whichever mode that was begun.
  class Scope {
  public:
    explicit Scope(const Context &context);
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope();

  private:
    const Driver &driver;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    bool pushed;
  };

  /// Shares `handle`, and queues `release` when its last owner drops it.
  template <typename T, typename Release>
  std::shared_ptr<T> own(T *handle, Release release) {
    return {handle, [this, release](T *dropped) {
              std::scoped_lock lock(queueing);
              queue.emplace_back([release, dropped] { release(dropped); });
            }};
  }

  /// Releases what has been dropped. It needs a scope, and a caller who is not capturing.
  void collect();

  const Driver &driver;
  CUcontext handle = nullptr;
  /// Never captured, and never waits for other streams.
  CUstream privateStream = nullptr;
  int capability = 0;

private:
  explicit Context(const Driver &driver) : driver(driver) {}
  Status open(int ordinal);

  std::mutex queueing;
  std::vector<std::function<void()>> queue;
};

} // namespace kernelfuse
