// What the runtime has finished with, until it can be given back.

#include "Releases.h"

namespace kernelfuse {

void Releases::queue(std::function<void()> release, size_t bytes) {
  std::scoped_lock lock(changing);
  dropped.push_back(std::move(release));
  droppedBytes += bytes;
  ++droppedHandles;
}

void Releases::retire(Driver::Event fence, std::shared_ptr<void> resources) {
  std::scoped_lock lock(changing);
  retired.push_back({std::move(fence), std::move(resources)});
  ++retirees;
}

std::shared_ptr<void> Releases::lend(std::shared_ptr<void> resources) {
  ++loans;
  return {this, [self = shared_from_this(), resources = std::move(resources)](void *) mutable {
            self->retire({nullptr, nullptr}, std::move(resources));
            --self->loans;
          }};
}

std::vector<Releases::Retired> Releases::takeRetired() {
  std::scoped_lock lock(changing);
  retirees = 0;
  return std::exchange(retired, {});
}

void Releases::poll() {
  if (retirees == 0)
    return;
  std::unique_lock lock(sorting, std::try_to_lock);
  if (!lock)
    return;
  // Fences mostly pass in order, so only the first few that have not are asked.
  int patience = 8;
  for (Retired &each : takeRetired()) {
    if (!each.fence)
      continue;
    CUresult state = patience > 0 ? driver.cuEventQuery(each.fence.get()) : CUDA_ERROR_NOT_READY;
    if (state == CUDA_SUCCESS)
      continue;
    --patience;
    retire(std::move(each.fence), std::move(each.resources));
  }
}

void Releases::free() {
  std::vector<std::function<void()>> releases;
  {
    std::scoped_lock lock(changing);
    releases.swap(dropped);
    droppedBytes = droppedHandles = 0;
  }
  for (const auto &release : releases)
    release();
  handles -= releases.size();
}

Status Releases::drain() {
  std::scoped_lock lock(sorting);
  Status waited;
  for (const Retired &each : takeRetired())
    if (each.fence)
      if (CUresult result = driver.cuEventSynchronize(each.fence.get()); waited.ok())
        waited = driver.check(result, "finish the run");
  free();
  return waited;
}

} // namespace kernelfuse
