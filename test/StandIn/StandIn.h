// A libcuda.so.1 for machines with no GPU. It runs kernels on the simulator, as late as streams and
// events allow. It records each breach of the driver's rules, and can fail any call.
//
// A program that knows nothing of it finds it through LD_LIBRARY_PATH, and names the artifact whose
// kernels it loads in $KERNELFUSE_STAND_IN_ARTIFACT.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace kernelfuse::standin {

struct Setup {
  /// As in 13000 for CUDA 13.0. 0 is the toolkit's stub.
  int version = 13000;
  /// One for each GPU.
  std::vector<int> capabilities{90};
  int64_t memoryBytes = int64_t{1} << 32;
  /// The largest cluster that there is room for.
  unsigned clusterBlocks = 8;
  /// The number of the call that fails, counted from here.
  int64_t failingCall = -1;
};

/// It also clears the counts, the loads and a kernel's fault.
void configure(const Setup &setup);
/// A cubin cannot be simulated, so the kernels of these names are taken from this program.
void teach(const std::string &source, const char *tuning);

std::vector<std::string> takeViolations();
/// The kind of each handle that has not been released.
std::vector<std::string> getLiveHandles();
/// As in `cubin sm_90`.
std::vector<std::string> getLoads();
int64_t getUsedBytes();
int64_t countCalls(const std::string &name);
std::string getFailedCall();
/// All functions but those that release or restore something, for which there is no second try,
/// and the question of occupancy, whose failure is ignored.
std::vector<std::string> getFallibleCalls();

// What a caller would do with the driver.

std::shared_ptr<void> createContext(int ordinal);
void setCurrent(void *context);
void *getCurrent();
/// By default in the primary context of GPU 0.
std::shared_ptr<void> createStream(void *context = nullptr, bool isBlocking = false);

enum class Mode { Global, ThreadLocal, Relaxed };
struct Captured {
  /// For each node, those that it follows.
  std::vector<std::vector<size_t>> edges;
  /// It has finished when it returns. The graph lives as long as this does.
  std::function<void()> replay;
};
void beginCapture(void *stream, Mode mode);
Captured endCapture(void *stream);

} // namespace kernelfuse::standin
