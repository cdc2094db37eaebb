// The harness's device on a GPU host. Only the runtime's insides are linked in, which keeps the
// bundle small, so kernels come as artifacts from libkernelfuse.

#include "Harness.h"
#include "kernelfuse/Artifact/Artifact.h"
#include "kernelfuse/Runtime/Cuda/CudaDevice.h"
#include "kernelfuse/kernelfuse.hpp"

namespace kernelfuse::testing {

Result<std::shared_ptr<Device>> openDevice() { return openCudaDevice(); }

std::shared_ptr<Executable> load(const std::shared_ptr<Device> &device, const std::string &source,
                                 const char *tuning) {
  kf::Device gpu(KfDeviceCuda);
  KfCompileOptions options{.size = sizeof options, .device = gpu.get(), .tuning = tuning};
  return take(Executable::fromArtifact(
      device, take(readArtifact(kf::Program::compile(source, options).emit(), "test"))));
}

} // namespace kernelfuse::testing
