// A device whose memory is the host's, and whose work has finished when a call returns.
#pragma once

#include "kernelfuse/Runtime/Device.h"

namespace kernelfuse {

/// As it stands it runs no kernels, which is all that the reference needs.
class HostDevice : public Device, public std::enable_shared_from_this<HostDevice> {
public:
  int getCapability() const override { return 0; }
  Result<Memory> allocate(size_t bytes) override;
  Status upload(void *to, const void *from, size_t bytes) override;
  Status download(void *to, const void *from, size_t bytes) override {
    return upload(to, from, bytes);
  }
  Result<std::shared_ptr<Kernel>> load(const KernelImage &) override { return refuseKernels(); }
  Status synchronize(Stream) override { return {}; }
  Status trim() override { return {}; }
  Result<std::unique_ptr<Graph>> createGraph() override;
  Result<bool> isCapturing(Stream) override { return false; }
  Status capture(Stream, const Run &) override { return refuseKernels(); }

  /// Makes the launches. Its writes are made already.
  virtual Status execute(const Run &) { return refuseKernels(); }

private:
  static Status refuseKernels();
};

} // namespace kernelfuse
