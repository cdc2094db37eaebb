// Adds a run to a caller's capture, as kernel nodes and plain edges. It never asks for the
// capture's edges, as that fails once the caller has a programmatic one.

#include "Launches.h"

namespace kernelfuse {

static Status tieToGraph(const Driver &driver, CUgraph graph, std::shared_ptr<void> resources) {
  using Share = std::shared_ptr<void>;
  auto share = std::make_unique<Share>(std::move(resources));
  CUhostFn drop = [](void *dropped) { delete static_cast<Share *>(dropped); };
  CUuserObject object = nullptr;
  KERNELFUSE_TRY(driver.check(
      driver.cuUserObjectCreate(&object, share.get(), drop, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
      "tie memory to the captured graph"));
  std::ignore = share.release();
  // Calls on one graph must not overlap, and two threads may have streams in one capture.
  static std::mutex changingGraph;
  std::scoped_lock lock(changingGraph);
  CUresult retained = driver.cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
  if (retained != CUDA_SUCCESS)
    driver.cuUserObjectRelease(object, 1);
  return driver.check(retained, "tie memory to the captured graph");
}

namespace {
/// In a capture, an event stands for the nodes that the stream's next one would follow. So the
/// stream can be taken back to any earlier point, and branch from there.
class Branches {
public:
  Branches(const Driver &driver, CUstream stream) : driver(driver), stream(stream) {}

  Status add(std::span<const Launch> launches) {
    KERNELFUSE_TRY(mark());
    for (const Launch &launch : launches) {
      KERNELFUSE_TRY(check(driver.cuStreamUpdateCaptureDependencies(
          stream, nullptr, 0, CU_STREAM_SET_CAPTURE_DEPENDENCIES)));
      if (launch.after.empty())
        KERNELFUSE_TRY(follow(0));
      for (uint32_t earlier : launch.after)
        KERNELFUSE_TRY(follow(earlier + 1));
      KERNELFUSE_TRY(launchKernel(driver, stream, launch));
      isFollowed[0] = true;
      for (uint32_t earlier : launch.after)
        isFollowed[earlier + 1] = true;
      KERNELFUSE_TRY(mark());
    }
    return {};
  }

  /// Puts the stream after every branch.
  Status join() {
    for (size_t point = 0; point < points.size(); ++point)
      if (!isFollowed[point])
        KERNELFUSE_TRY(follow(point));
    return {};
  }

private:
  Status check(CUresult result) const { return driver.check(result, "branch in the capture"); }
  Status follow(size_t point) {
    return check(driver.cuStreamWaitEvent(stream, points[point].get(), 0));
  }
  Status mark() {
    KERNELFUSE_LET(event, driver.createEvent());
    KERNELFUSE_TRY(check(driver.cuEventRecord(event.get(), stream)));
    points.push_back(std::move(event));
    isFollowed.push_back(false);
    return {};
  }

  const Driver &driver;
  CUstream stream;
  /// The start, and then the end of each launch.
  std::vector<Driver::Event> points;
  std::vector<bool> isFollowed;
};
} // namespace

static bool isChain(std::span<const Launch> launches) {
  for (size_t i = 1; i < launches.size(); ++i)
    if (launches[i].after.empty() || launches[i].after.back() != i - 1)
      return false;
  return true;
}

Status addToCapture(Context &context, CUstream stream, const Run &run) {
  const Driver &driver = context.driver;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUgraph graph = nullptr;
  KERNELFUSE_TRY(driver.check(
      driver.cuStreamGetCaptureInfo(stream, &status, nullptr, &graph, nullptr, nullptr),
      "query the capture"));
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
    return invalidInput("an earlier error has invalidated the stream's capture; begin it again");

  std::vector<std::shared_ptr<void>> resources = run.memories;
  for (const Launch &launch : run.launches)
    resources.push_back(launch.kernel);
  KERNELFUSE_TRY(tieToGraph(
      driver, graph,
      context.releases->lend(std::make_shared<decltype(resources)>(std::move(resources)))));
  if (!run.writes.empty())
    KERNELFUSE_TRY(context.finishCopies(enqueueWrites(driver, run, context.privateStream),
                                        "prepare scratch memory"));

  if (isChain(run.launches)) {
    for (const Launch &launch : run.launches)
      KERNELFUSE_TRY(launchKernel(driver, stream, launch));
    return {};
  }
  Branches branches(driver, stream);
  Status added = branches.add(run.launches), joined = branches.join();
  return added.ok() ? joined : added;
}

} // namespace kernelfuse
