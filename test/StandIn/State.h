// The stand-in driver's objects. One lock guards them all.
#pragma once

#include "StandIn.h"
#include "kernelfuse/Runtime/Executable.h"

#include <cuda.h>

#include <atomic>
#include <map>
#include <set>
#include <thread>

namespace kernelfuse::standin {

/// It is done only when something waits for it, and so after nothing that it need not follow.
struct Work {
  std::vector<std::shared_ptr<Work>> after;
  std::function<void()> action;
};
void finish(const std::shared_ptr<Work> &work);

struct KernelNode {
  CUmodule module;
  Launch launch;
};

struct Capture {
  Mode mode;
  std::thread::id thread;
  std::shared_ptr<CUgraph_st> graph;
  std::set<size_t> frontier;
};

} // namespace kernelfuse::standin

// NOLINTBEGIN(readability-identifier-naming): the driver's names.
struct CUctx_st {
  int ordinal = 0;
  unsigned long long id = 0;
  std::shared_ptr<CUstream_st> legacy;
};
struct CUstream_st {
  CUcontext context;
  bool isBlocking;
  std::shared_ptr<kernelfuse::standin::Work> last;
  std::optional<kernelfuse::standin::Capture> capture;
  unsigned long long id = ++made;
  static inline std::atomic<unsigned long long> made = 0;
};
struct CUevent_st {
  std::shared_ptr<kernelfuse::standin::Work> work;
  std::optional<std::set<size_t>> frontier;
};
struct CUfunc_st {
  CUmodule module;
  CUcontext context;
  std::shared_ptr<kernelfuse::Kernel> kernel;
  std::shared_ptr<kernelfuse::Executable> owner;
  const kernelfuse::format::KernelT *description;
};
struct CUmod_st {
  std::unique_ptr<CUfunc_st> function;
};
struct CUuserObject_st {
  std::shared_ptr<void> payload;
};
struct CUgraph_st {
  std::vector<kernelfuse::standin::KernelNode> nodes;
  std::vector<std::shared_ptr<void>> objects;
};
struct CUgraphExec_st {
  CUgraph source;
  CUgraph_st graph;
  std::shared_ptr<kernelfuse::standin::Work> last;
};
// NOLINTEND(readability-identifier-naming)

namespace kernelfuse::standin {

struct State {
  std::recursive_mutex lock;
  Setup setup;
  std::vector<std::string> violations, loads;
  std::map<std::string, int64_t> calls;
  int64_t callCount = 0, usedBytes = 0;
  std::string failedCall;
  bool hasFaulted = false;

  struct Handle {
    const char *kind;
    std::shared_ptr<void> object;
  };
  std::map<const void *, Handle> handles;
  /// By ordinal, with the count of retains.
  std::map<int, std::pair<std::shared_ptr<CUctx_st>, int>> primaries;
  std::set<CUstream> capturing;

  std::shared_ptr<Device> simulator;
  /// By name.
  std::map<std::string, std::pair<std::shared_ptr<Executable>, uint32_t>> kernels;

  template <typename T>
  T *add(const char *kind, const std::shared_ptr<T> &object) {
    handles[object.get()] = {kind, object};
    return object.get();
  }
  CUresult remove(const void *handle);
  CUresult violate(const std::string &rule, CUresult result = CUDA_ERROR_INVALID_VALUE);
  std::shared_ptr<CUctx_st> makeContext(int ordinal);
  CUcontext getPrimary(int ordinal);
};
State &getState();

struct Thread {
  std::vector<CUcontext> contexts;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  bool isInCallback = false;
};
Thread &getThread();

/// Runs the nodes in any order that their edges allow.
void run(const CUgraph_st &graph);

} // namespace kernelfuse::standin
