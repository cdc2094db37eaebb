// A binding's own graph, which is updated in place for as long as its edges and clusters stay the
// same.

#include "Launches.h"

#include <algorithm>
#include <set>

namespace kernelfuse {
namespace {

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
  Status instantiate(const Run &run);
  Status update(const Run &run);

  std::shared_ptr<Context> context;
  const Driver &driver;
  Instance instance;
  /// All that has been launched, and the scratch of the last run with what was written to it.
  std::set<std::shared_ptr<Kernel>> kernels;
  std::vector<Memory> memories;
  Memory staged;
  /// Passes when all that was enqueued has finished.
  Driver::Event fence{nullptr, nullptr};
  /// Whether something was enqueued that the instance's next launch would not wait for by itself.
  bool mustWait = false;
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

Status CudaGraph::instantiate(const Run &run) {
  Instance fresh;
  CUgraph graph = nullptr;
  KERNELFUSE_TRY(driver.check(driver.cuGraphCreate(&graph, 0), "create a graph"));
  fresh.graph = {graph, driver.cuGraphDestroy};
  for (const Launch &launch : run.launches) {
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
  fresh.launches = run.launches;
  // The driver keeps the old one for the launches that are in flight.
  instance = std::move(fresh);
  mustWait = true;
  return {};
}

/// Launches that are in flight keep their old parameters.
Status CudaGraph::update(const Run &run) {
  for (size_t i = 0; i < run.launches.size(); ++i) {
    const Launch &fresh = run.launches[i];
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

Status CudaGraph::adopt(const Run &run, CUstream stream) {
  for (const Launch &launch : run.launches)
    kernels.insert(launch.kernel);
  // The driver does not promise that a node takes on a new kernel's size of cluster.
  auto isAlike = [](const Launch &one, const Launch &other) {
    return one.after == other.after &&
           one.description->cluster_blocks == other.description->cluster_blocks;
  };
  // It also refuses some changes of kernel, such as to one that launches graphs.
  if (!std::ranges::equal(run.launches, instance.launches, isAlike) || !update(run).ok())
    KERNELFUSE_TRY(instantiate(run));

  size_t uploadBytes = 0;
  for (const Write &write : run.writes)
    uploadBytes += write.from ? write.bytes : 0;
  KERNELFUSE_LET(staging, uploadBytes > 0
                              ? context->staging->take(driver, *context->releases, uploadBytes)
                              : Memory());
  bool isMoving = !fence || run.memories != memories || staging;
  if (fence && (mustWait || isMoving || !run.writes.empty()))
    KERNELFUSE_TRY(
        driver.check(driver.cuStreamWaitEvent(stream, fence.get(), 0), "wait for the last run"));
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

Status CudaGraph::enqueue(CUstream stream, const Run *fresh) {
  context->reclaim();
  Status launched = fresh ? adopt(*fresh, stream) : Status();
  if (launched.ok())
    launched =
        driver.check(driver.cuGraphLaunch(instance.executable.get(), stream), "launch the graph");
  mustWait = !launched.ok();
  if (launched.ok())
    launched = driver.check(driver.cuEventRecord(fence.get(), stream), "mark the end of the run");
  // Some work may have been enqueued that no fence covers.
  if (!launched.ok())
    driver.cuStreamSynchronize(stream);
  return launched;
}

std::unique_ptr<Graph> createCudaGraph(std::shared_ptr<Context> context) {
  return std::make_unique<CudaGraph>(std::move(context));
}

} // namespace kernelfuse
