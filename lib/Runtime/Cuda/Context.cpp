// Opens and closes CUDA contexts.

#include "Context.h"

#include <map>

namespace kernelfuse {

namespace {
/// By the driver's id, which unlike a handle is never used again.
struct OpenContexts {
  std::mutex changing;
  std::map<unsigned long long, Context> byId;
};
} // namespace

static OpenContexts &getOpenContexts() {
  // Never destroyed, as devices may be closed while the process exits.
  static auto &contexts = *new OpenContexts;
  return contexts;
}

Context::Entered::~Entered() {
  if (isRelaxed)
    driver.cuThreadExchangeStreamCaptureMode(&mode);
  CUcontext popped = nullptr;
  driver.cuCtxPopCurrent(&popped);
}

/// Without a given context: the current one if it is on that GPU, else the primary one.
static Result<CUcontext> choose(const Driver &driver, int ordinal,
                                std::shared_ptr<void> &retained) {
  int count = 0;
  KERNELFUSE_TRY(driver.check(driver.cuDeviceGetCount(&count), "count the GPUs"));
  if (ordinal < 0 || ordinal >= count)
    return makeError(StatusCode::Unavailable, "there is no GPU ", ordinal, ", as the driver shows ",
                     count, "; choose a lower ordinal, or check CUDA_VISIBLE_DEVICES");
  CUdevice device = 0, currentDevice = 0;
  CUcontext current = nullptr, primary = nullptr;
  KERNELFUSE_TRY(driver.check(driver.cuDeviceGet(&device, ordinal), "find the GPU"));
  KERNELFUSE_TRY(driver.check(driver.cuCtxGetCurrent(&current), "query the context"));
  if (current) {
    CUresult found = driver.cuCtxGetDevice(&currentDevice);
    // A primary context stays current after its last release.
    if (found != CUDA_ERROR_CONTEXT_IS_DESTROYED)
      KERNELFUSE_TRY(driver.check(found, "query the context"));
    if (unsigned long long id = 0;
        found == CUDA_SUCCESS && currentDevice == device &&
        driver.cuCtxGetId(current, &id) != CUDA_ERROR_CONTEXT_IS_DESTROYED)
      return current;
  }
  KERNELFUSE_TRY(driver.check(driver.cuDevicePrimaryCtxRetain(&primary, device), "open the GPU"));
  retained = {primary,
              [device, release = driver.cuDevicePrimaryCtxRelease](void *) { release(device); }};
  return primary;
}

Status Context::start() {
  CUdevice device = 0;
  int major = 0, minor = 0;
  KERNELFUSE_TRY(driver.check(driver.cuCtxGetDevice(&device), "query the context"));
  for (auto [value, attribute] : {std::pair{&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
                                  std::pair{&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR}})
    KERNELFUSE_TRY(
        driver.check(driver.cuDeviceGetAttribute(value, attribute, device), "query the GPU"));
  capability = major * 10 + minor;
  for (CUdevice each = 0;; ++ordinal) {
    KERNELFUSE_TRY(driver.check(driver.cuDeviceGet(&each, ordinal), "find the GPU"));
    if (each == device)
      break;
  }
  return driver.check(driver.cuStreamCreate(&privateStream, CU_STREAM_NON_BLOCKING),
                      "create a stream");
}

Result<std::shared_ptr<Context>> Context::open(int ordinal, CUcontext given) {
  KERNELFUSE_LET(driver, Driver::load());
  std::shared_ptr<void> retained;
  KERNELFUSE_LET(handle, given ? given : choose(driver, ordinal, retained));
  unsigned long long id = 0;
  KERNELFUSE_TRY(driver.check(driver.cuCtxGetId(handle, &id), "query the context"));

  OpenContexts &all = getOpenContexts();
  std::unique_lock lock(all.changing);
  auto [entry, isNew] = all.byId.try_emplace(id, driver, handle);
  Context &context = entry->second;
  if (Status started = isNew ? context.enter([&] { return context.start(); }) : Status();
      !started.ok()) {
    all.byId.erase(entry);
    return started;
  }
  if (retained)
    context.retained = std::move(retained);
  ++context.devices;
  lock.unlock();
  return std::shared_ptr<Context>(&context, [&all, id](Context *closed) {
    std::unique_lock closing(all.changing);
    bool isSettled = false;
    // Settling waits for the GPU and calls the caller's allocator, which may open a device.
    if (closed->devices == 1) {
      closing.unlock();
      isSettled = closed->settle();
      closing.lock();
    }
    if (--closed->devices == 0 && isSettled && closed->close())
      all.byId.erase(id);
  });
}

bool Context::settle() {
  Result<bool> isSettled = enter([&]() -> Result<bool> {
    releases->poll();
    // A caller's graph that holds our memory may be one that is still being captured.
    if (releases->hasLoans() || seesCapture())
      return false;
    // After a fault nothing is in flight either.
    std::ignore = drain();
    return true;
  });
  return isSettled.ok() && *isSettled;
}

bool Context::close() {
  return !releases->hasHandles() && enter([&] {
                                      driver.cuStreamDestroy(privateStream);
                                      return Status();
                                    }).ok();
}

/// The driver shows the capture of any blocking stream in this way. Another's cannot be seen, and
/// is not disturbed by a free in the relaxed mode.
bool Context::seesCapture() const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return driver.cuStreamIsCapturing(CU_STREAM_LEGACY, &status) ==
         CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
}

Status Context::finishCopies(const Status &enqueued, const char *action) const {
  CUresult result = driver.cuStreamSynchronize(privateStream);
  // A failed wait may leave a copy pending.
  if (result != CUDA_SUCCESS)
    driver.cuStreamSynchronize(privateStream);
  return enqueued.ok() ? driver.check(result, action) : enqueued;
}

Status Context::drain() {
  Status waited = releases->drain();
  staging->clear();
  releases->free();
  return waited;
}

void Context::reclaim() {
  releases->poll();
  if (releases->isDue() && !seesCapture())
    releases->free();
}

} // namespace kernelfuse
