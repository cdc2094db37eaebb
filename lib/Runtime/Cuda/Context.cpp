// A GPU's primary context, and the handles that wait to be released in it.

#include "Context.h"

#include <map>

namespace kernelfuse {

Status Context::open(int ordinal) {
  CUdevice device = 0;
  int major = 0, minor = 0;
  KERNELFUSE_TRY(driver.check(driver.cuDeviceGet(&device, ordinal), "find the GPU"));
  for (auto [value, attribute] : {std::pair{&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
                                  std::pair{&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR}})
    KERNELFUSE_TRY(
        driver.check(driver.cuDeviceGetAttribute(value, attribute, device), "query the GPU"));
  capability = major * 10 + minor;
  KERNELFUSE_TRY(driver.check(driver.cuDevicePrimaryCtxRetain(&handle, device), "open the GPU"));
  Status created;
  {
    Scope scope(*this);
    created = driver.check(driver.cuStreamCreate(&privateStream, CU_STREAM_NON_BLOCKING),
                           "create a stream");
  }
  if (!created.ok())
    driver.cuDevicePrimaryCtxRelease(device);
  return created;
}

Result<Context *> Context::get(int ordinal) {
  static std::mutex opening;
  // Never destroyed, as the driver may drop a graph's resources while the process exits.
  static auto &contexts = *new std::map<int, std::unique_ptr<Context>>;
  KERNELFUSE_LET(driver, Driver::get());
  std::scoped_lock lock(opening);
  if (!contexts.contains(ordinal)) {
    std::unique_ptr<Context> context(new Context(*driver));
    KERNELFUSE_TRY(context->open(ordinal));
    contexts[ordinal] = std::move(context);
  }
  return contexts[ordinal].get();
}

// If the push fails, so does the call that the scope was made for, and that reports it.
Context::Scope::Scope(const Context &context)
    : driver(context.driver), pushed(driver.cuCtxPushCurrent(context.handle) == CUDA_SUCCESS) {
  driver.cuThreadExchangeStreamCaptureMode(&mode);
}

Context::Scope::~Scope() {
  driver.cuThreadExchangeStreamCaptureMode(&mode);
  CUcontext popped = nullptr;
  if (pushed)
    driver.cuCtxPopCurrent(&popped);
}

void Context::collect() {
  std::vector<std::function<void()>> releases;
  {
    std::scoped_lock lock(queueing);
    releases.swap(queue);
  }
  for (const auto &release : releases)
    release();
}

} // namespace kernelfuse
