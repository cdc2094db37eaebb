// A device whose memory is the host's.

#include "kernelfuse/Runtime/HostDevice.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace kernelfuse {

namespace {
class HostGraph final : public Graph {
public:
  explicit HostGraph(std::shared_ptr<HostDevice> device) : device(std::move(device)) {}

  Status launch(Stream, const Run *fresh) override {
    if (fresh)
      run = *fresh;
    for (const Write &write : std::exchange(run.writes, {}))
      write.from ? std::memcpy(write.to, write.from->data(), write.bytes)
                 : std::memset(write.to, 0, write.bytes);
    return device->execute(run);
  }
  Status finish() override {
    run = {};
    return {};
  }

private:
  std::shared_ptr<HostDevice> device;
  Run run;
};
} // namespace

Result<std::unique_ptr<Graph>> HostDevice::createGraph() {
  return std::unique_ptr<Graph>(std::make_unique<HostGraph>(shared_from_this()));
}

Result<Memory> HostDevice::allocate(size_t bytes) {
  Memory memory(bytes > 0 ? std::malloc(bytes) : nullptr, std::free);
  if (bytes > 0 && !memory)
    return makeError(StatusCode::OutOfMemory, "the host has no memory for ", bytes,
                     " bytes; use smaller sizes");
  return memory;
}

Status HostDevice::upload(void *to, const void *from, size_t bytes) {
  std::copy_n(static_cast<const char *>(from), bytes, static_cast<char *>(to));
  return {};
}

Status HostDevice::refuseKernels() {
  return invalidInput("this device has no kernels or streams; use the device cuda");
}

} // namespace kernelfuse
