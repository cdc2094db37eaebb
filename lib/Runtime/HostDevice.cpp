// A device whose memory is the host's.

#include "kernelfuse/Runtime/HostDevice.h"

#include <algorithm>

namespace kernelfuse {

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
