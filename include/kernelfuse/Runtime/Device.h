// What the runtime needs of a GPU, real or simulated.
#pragma once

#include "kernelfuse/Runtime/Tensor.h"

namespace kernelfuse {

/// A CUstream. Null is the default stream.
using Stream = void *;

/// One kernel, in the forms that are at hand.
struct KernelImage {
  std::string name;
  /// As in 90 for sm_90.
  int capability = 0;
  /// Empty if it needs libraries that only the cubin holds.
  std::string ptx;
  std::vector<uint8_t> cubin;
  /// For the simulator.
  std::string bitcode;
};

/// A kernel that a device has loaded.
class Kernel {
public:
  virtual ~Kernel() = default;
};

struct Launch {
  std::shared_ptr<Kernel> kernel;
  const format::KernelT *description = nullptr;
  uint32_t grid = 0;
  /// One for each parameter, which takes its low bytes.
  std::vector<int64_t> values;
};

/// Launches in order, ready to be replayed. Its runs never overlap.
class Graph {
public:
  virtual ~Graph() = default;
  virtual Status launch(Stream stream) = 0;
};

class Device {
public:
  virtual ~Device() = default;

  /// The GPU's compute capability, as in 90, or 0 if it runs kernels for any.
  virtual int getCapability() const = 0;

  // These four have finished when they return, and may be called while a stream is capturing.
  virtual Result<Memory> allocate(size_t bytes) = 0;
  virtual Status upload(void *to, const void *from, size_t bytes) = 0;
  virtual Status clear(void *memory, size_t bytes) = 0;
  virtual Result<std::shared_ptr<Kernel>> load(const KernelImage &image) = 0;

  /// Really frees what has been dropped, as `synchronize` also does. Never during a capture.
  virtual void reclaim() {}
  virtual Status download(void *to, const void *from, size_t bytes) = 0;
  virtual Status synchronize(Stream stream) = 0;
  virtual Result<std::unique_ptr<Graph>> createGraph(std::span<const Launch> launches) = 0;

  virtual Result<bool> isCapturing(Stream stream) = 0;
  /// Adds the launches to the stream's capture, whose graph then shares in `resources`.
  virtual Status capture(Stream stream, std::span<const Launch> launches,
                         std::shared_ptr<void> resources) = 0;
};

} // namespace kernelfuse
