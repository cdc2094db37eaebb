// A CUDA context that devices have open, and what waits to be released in it.
#pragma once

#include "Driver.h"
#include "Releases.h"
#include "Staging.h"

namespace kernelfuse {

/// All devices in one CUDA context share this. It is closed with the last of them, unless a
/// caller's graph still holds memory in it. Then it waits for the next device.
class Context {
public:
  /// See `openCudaDevice`. The last copy of the pointer closes it.
  static Result<std::shared_ptr<Context>> open(int ordinal, CUcontext given);

  /// Calls `work` with the context current. It may then allocate and load without disturbing a
  /// capture, in whichever mode that was begun.
  template <typename Work>
  auto enter(const Work &work) const -> decltype(work()) {
    KERNELFUSE_TRY(driver.check(driver.cuCtxPushCurrent(handle), "enter the GPU's context"));
    Entered entered{driver};
    KERNELFUSE_TRY(driver.check(driver.cuThreadExchangeStreamCaptureMode(&entered.mode),
                                "relax the capture mode"));
    entered.isRelaxed = true;
    return work();
  }

  /// Waits for the private stream, even if `enqueued` is a failure: the caller is about to reuse
  /// the memory that earlier copies read. Gives the first failure. It needs the context entered.
  Status finishCopies(const Status &enqueued, const char *action) const;

  /// Frees what has been dropped, once there is enough of it, unless a capture is in sight. It
  /// needs the context entered.
  void reclaim();
  /// Waits for the runs of graphs that are gone, and frees all that is no longer used.
  Status drain();
  bool seesCapture() const;

  const Driver driver;
  /// Never captured, and never waits for other streams.
  CUstream privateStream = nullptr;
  int ordinal = 0, capability = 0;
  std::shared_ptr<Releases> releases;
  std::shared_ptr<Staging> staging = std::make_shared<Staging>();

  Context(const Driver &driver, CUcontext handle)
      : driver(driver), releases(std::make_shared<Releases>(driver)), handle(handle) {}

private:
  struct Entered {
    const Driver &driver;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    bool isRelaxed = false;
    ~Entered();
  };
  Status start();
  /// Frees all that has been dropped. Gives false if that has to wait.
  bool settle();
  /// Gives whether nothing is left in it.
  bool close();

  CUcontext handle;
  /// Held if it is a primary context that we retained.
  std::shared_ptr<void> retained;
  int devices = 0;
};

} // namespace kernelfuse
