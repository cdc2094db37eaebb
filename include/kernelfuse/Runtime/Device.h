// What the runtime needs of a GPU, real or simulated.
#pragma once

#include "kernelfuse/Runtime/Assertions.h"

#include <functional>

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
  /// A cubin, or the CPU's object file.
  std::vector<uint8_t> binary;
  /// For the simulator.
  std::string bitcode;
  /// The threads of a block, and the blocks of a cluster.
  uint32_t threads = 1, clusterBlocks = 1;
};

/// A kernel that a device has loaded.
class Kernel {
public:
  virtual ~Kernel() = default;
  /// Part of a GPU, as under MIG, may have too few multiprocessors for its clusters.
  bool fitsDevice = true;
};

struct Launch {
  std::shared_ptr<Kernel> kernel;
  const format::KernelT *description = nullptr;
  uint32_t grid = 0;
  /// One for each parameter, which takes its low bytes.
  std::vector<int64_t> values;
  /// The earlier launches that it must follow, in order.
  std::vector<uint32_t> after;
};

/// Bytes for scratch memory.
struct Write {
  void *to = nullptr;
  size_t bytes = 0;
  /// Null for zeros.
  std::shared_ptr<const std::vector<char>> from;
};

/// Launches, and all that they need.
struct Run {
  std::vector<Launch> launches;
  /// The scratch, which must outlive the launches.
  std::vector<Memory> memories;
  /// To be made once, in order, before the first launch.
  std::vector<Write> writes;
  /// The caller's memory that the launches may touch.
  std::vector<Range> borrowed;
};

/// Replays a run. Replays never overlap, whichever streams they go to.
class Graph {
public:
  virtual ~Graph() = default;
  /// `fresh` takes the place of the run so far, or is null. The first launch needs one, and so
  /// does the launch after a failure with one.
  virtual Status launch(Stream stream, const Run *fresh) = 0;
  /// Waits for the replays so far, and lets go of their scratch. The next launch needs a fresh run.
  virtual Status finish() = 0;
};

class Device {
public:
  virtual ~Device() = default;

  /// The GPU's compute capability, as in 90, or 0 if the device is the host.
  virtual int getCapability() const = 0;
  virtual int getOrdinal() const { return 0; }

  // These five have finished when they return, and may be called while a stream is capturing.
  virtual Result<Memory> allocate(size_t bytes) = 0;
  /// Memory that both kernels and the host can use.
  virtual Result<Memory> allocateHost(size_t bytes) { return allocate(bytes); }
  virtual Status upload(void *to, const void *from, size_t bytes) = 0;
  virtual Status download(void *to, const void *from, size_t bytes) = 0;
  virtual Result<std::shared_ptr<Kernel>> load(const KernelImage &image) = 0;

  /// Calls the caller's own code where it may allocate, as those do.
  virtual Status enter(const std::function<Status()> &work) { return work(); }

  virtual Status synchronize(Stream stream) = 0;
  /// Waits for the runs of graphs that are gone, and frees all that has been dropped.
  virtual Status trim() = 0;
  virtual Result<std::unique_ptr<Graph>> createGraph() = 0;

  virtual Result<bool> isCapturing(Stream stream) = 0;
  /// Adds the run to the stream's capture, whose graph then keeps its kernels and memories.
  virtual Status capture(Stream stream, const Run &run) = 0;

  AssertionWatch assertions;
};

} // namespace kernelfuse
