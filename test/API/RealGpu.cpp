// What the harness needs of a real GPU.

#include "Cudart.h"
#include "Harness.h"

namespace kernelfuse::testing {

bool isRealGpu() { return true; }

std::shared_ptr<void> createStream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, cudaStreamDestroy};
}

int64_t getUsedGpuBytes() {
  size_t free = 0, total = 0;
  check(cudaMemGetInfo(&free, &total));
  return static_cast<int64_t>(total - free);
}

void announce(const std::string &, const char *) {}

} // namespace kernelfuse::testing
