// A binding's own graph, which is updated in place for as long as its edges and clusters stay the
// same. A short run gets into the graph only once it is repeated.

#include "Launches.h"

#include <algorithm>
#include <set>

namespace kernelfuse {
namespace {

/// Launching so many kernels one by one costs the host less than updating a graph of them.
constexpr size_t maxDirectLaunches = 4;

/// An instantiated graph, with the launches that it makes now.
struct Instance {
  /// It stays, as nodes are updated through their handles in it.
  std::unique_ptr<CUgraph_st, PFN_cuGraphDestroy_v10000> graph{nullptr, nullptr};
  std::unique_ptr<CUgraphExec_st, PFN_cuGraphExecDestroy_v10000> executable{nullptr, nullptr};
  std::vector<CUgraphNode> nodes;
  std::vector<Launch> launches;
};

class CudaGraph final : public Graph {
public:
  explicit CudaGraph(std::shared_ptr<Context> context)
      : context(std::move(context)), driver(this->context->driver) {}
  CudaGraph(const CudaGraph &) = delete;
  CudaGraph &operator=(const CudaGraph &) = delete;
  ~CudaGraph() override;

  Status launch(Stream stream, const Run *fresh) override {
    return context->enter([&] { return enqueue(static_cast<CUstream>(stream), fresh); });
  }

  Status finish() override {
    return context->enter([&]() -> Status {
      if (fence)
        KERNELFUSE_TRY(driver.check(driver.cuEventSynchronize(fence.get()), "finish the run"));
      memories.clear();
      return {};
    });
  }

private:
  Status enqueue(CUstream stream, const Run *fresh);
  Status adopt(const Run &run, CUstream stream);
  Status waitForLastRun(CUstream stream);
  Status launchDirectly(CUstream stream);
  Status launchInstance(CUstream stream);
  Status instantiate();
  Status update();

  std::shared_ptr<Context> context;
  const Driver &driver;
  Instance instance;
  /// Those of the latest run, until the instance has them.
  std::vector<Launch> pending;
  /// All that has been launched, and the scratch of the last run with what was written to it.
  std::set<std::shared_ptr<Kernel>> kernels;
  std::vector<Memory> memories;
  Memory staged;
  /// Passes when all that was enqueued has finished.
  Driver::Event fence{nullptr, nullptr};
  /// Whether something was enqueued that the next launch would not wait for by itself.
  bool mustWait = false;
  /// Of the latest run. Unlike a stream's handle, its number is never given to another.
  unsigned long long streamNumber = 0;
  bool isSameStream = false;
};

} // namespace

template <typename... Parts>
static std::shared_ptr<void> takeTogether(Parts &...parts) {
  return std::make_shared<std::tuple<Parts...>>(std::move(parts)...);
}

CudaGraph::~CudaGraph() {
  context->releases->retire(std::move(fence), takeTogether(instance, kernels, memories, staged));
  std::ignore = context->enter([&] {
    context->releases->poll();
    return Status();
  });
}

Status CudaGraph::instantiate() {
  Instance fresh;
  CUgraph graph = nullptr;
  KERNELFUSE_TRY(driver.check(driver.cuGraphCreate(&graph, 0), "create a graph"));
  fresh.graph = {graph, driver.cuGraphDestroy};
  for (const Launch &launch : pending) {
    std::vector<CUgraphNode> after(launch.after.size());
    std::ranges::transform(launch.after, after.begin(),
                           [&](uint32_t earlier) { return fresh.nodes[earlier]; });
    KERNELFUSE_TRY(
        driver.check(driver.cuGraphAddKernelNode(&fresh.nodes.emplace_back(), graph, after.data(),
                                                 after.size(), &KernelNode(launch).get()),
                     "add a kernel to the graph"));
  }
  CUgraphExec executable = nullptr;
  KERNELFUSE_TRY(driver.check(driver.cuGraphInstantiateWithFlags(&executable, graph, 0),
                              "instantiate the graph"));
  fresh.executable = {executable, driver.cuGraphExecDestroy};
  fresh.launches = pending;
  // The driver keeps the old one for the launches that are in flight.
  instance = std::move(fresh);
  mustWait = true;
  return {};
}

/// Launches that are in flight keep their old parameters.
Status CudaGraph::update() {
  for (size_t i = 0; i < pending.size(); ++i) {
    const Launch &fresh = pending[i];
    Launch &old = instance.launches[i];
    if (fresh.kernel == old.kernel && fresh.grid == old.grid && fresh.values == old.values)
      continue;
    KERNELFUSE_TRY(driver.check(driver.cuGraphExecKernelNodeSetParams(instance.executable.get(),
                                                                      instance.nodes[i],
                                                                      &KernelNode(fresh).get()),
                                "update the graph"));
    old = fresh;
  }
  return {};
}

Status CudaGraph::waitForLastRun(CUstream stream) {
  if (!fence || !mustWait || isSameStream)
    return {};
  mustWait = false;
  return driver.check(driver.cuStreamWaitEvent(stream, fence.get(), 0), "wait for the last run");
}

Status CudaGraph::adopt(const Run &run, CUstream stream) {
  pending = run.launches;
  for (const Launch &launch : pending)
    kernels.insert(launch.kernel);
  size_t uploadBytes = 0;
  for (const Write &write : run.writes)
    uploadBytes += write.from ? write.bytes : 0;
  KERNELFUSE_LET(staging, uploadBytes > 0
                              ? context->staging->take(driver, *context->releases, uploadBytes)
                              : Memory());
  bool isMoving = !fence || run.memories != memories || staging;
  mustWait |= isMoving || !run.writes.empty() || pending.size() <= maxDirectLaunches;
  KERNELFUSE_TRY(waitForLastRun(stream));
  if (isMoving) {
    KERNELFUSE_LET(event, driver.createEvent());
    if (fence)
      context->releases->retire(std::move(fence), takeTogether(memories, staged));
    fence = std::move(event);
    memories = run.memories;
    staged = staging;
  }
  return enqueueWrites(driver, run, stream, staging.get());
}

Status CudaGraph::launchDirectly(CUstream stream) {
  for (const Launch &launch : pending)
    KERNELFUSE_TRY(launchKernel(driver, stream, launch));
  return {};
}

Status CudaGraph::launchInstance(CUstream stream) {
  // The driver does not promise that a node takes on a new kernel's size of cluster.
  auto isAlike = [](const Launch &one, const Launch &other) {
    return one.after == other.after &&
           one.description->cluster_blocks == other.description->cluster_blocks;
  };
  // It also refuses some changes of kernel, such as to one that launches graphs.
  if (!pending.empty() &&
      (!std::ranges::equal(pending, instance.launches, isAlike) || !update().ok()))
    KERNELFUSE_TRY(instantiate());
  pending.clear();
  KERNELFUSE_TRY(waitForLastRun(stream));
  return driver.check(driver.cuGraphLaunch(instance.executable.get(), stream), "launch the graph");
}

Status CudaGraph::enqueue(CUstream stream, const Run *fresh) {
  context->reclaim();
  unsigned long long number = 0;
  KERNELFUSE_TRY(driver.check(driver.cuStreamGetId(stream, &number), "use the stream"));
  isSameStream = streamNumber == number;
  Status launched = fresh ? adopt(*fresh, stream) : Status();
  bool isDirect = fresh && pending.size() <= maxDirectLaunches;
  if (launched.ok())
    launched = isDirect ? launchDirectly(stream) : launchInstance(stream);
  mustWait = isDirect || !launched.ok();
  if (launched.ok())
    launched = driver.check(driver.cuEventRecord(fence.get(), stream), "mark the end of the run");
  // After a failure, some work may have been enqueued that no fence covers.
  if (launched.ok())
    streamNumber = number;
  else
    driver.cuStreamSynchronize(stream);
  return launched;
}

std::unique_ptr<Graph> createCudaGraph(std::shared_ptr<Context> context) {
  return std::make_unique<CudaGraph>(std::move(context));
}

} // namespace kernelfuse
