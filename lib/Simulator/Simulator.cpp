// The simulator as a device of the runtime.

#include "kernelfuse/Simulator/Simulator.h"

#include "Instrument.h"
#include "Scheduler.h"
#include "kernelfuse/Runtime/HostDevice.h"

namespace kernelfuse::simulator {
namespace {

class Simulator final : public HostDevice {
public:
  explicit Simulator(uint64_t seed) : random(seed) {}

  Result<Memory> allocate(size_t bytes) override { return heap->allocate(bytes); }
  Result<std::shared_ptr<Kernel>> load(const KernelImage &image) override {
    KERNELFUSE_LET(kernel, instrument(image));
    return std::shared_ptr<Kernel>(kernel);
  }

  /// In any order that the edges allow, so that a missing one shows.
  Status execute(const Run &run) override {
    std::scoped_lock lock(running);
    heap->borrow(run.borrowed);
    std::vector<size_t> awaited, ready;
    std::vector<std::vector<size_t>> followers(run.launches.size());
    for (const Launch &launch : run.launches) {
      for (uint32_t earlier : launch.after)
        followers[earlier].push_back(awaited.size());
      if (launch.after.empty())
        ready.push_back(awaited.size());
      awaited.push_back(launch.after.size());
    }
    while (!ready.empty()) {
      std::swap(ready[random() % ready.size()], ready.back());
      size_t next = ready.back();
      ready.pop_back();
      KERNELFUSE_TRY(execute(run.launches[next]));
      for (size_t follower : followers[next])
        if (--awaited[follower] == 0)
          ready.push_back(follower);
    }
    return {};
  }

private:
  Status execute(const Launch &launch) {
    const auto &kernel = static_cast<const SimulatedKernel &>(*launch.kernel);
    return runGrid({launch.description->name, kernel.entry, launch.values.data(), launch.grid,
                    launch.description->threads, kernel.clusterBlocks, kernel.sharedBytes,
                    kernel.stackBytes},
                   *heap, random);
  }

  std::shared_ptr<Heap> heap = std::make_shared<Heap>();
  std::mutex running;
  std::mt19937_64 random;
};

} // namespace
} // namespace kernelfuse::simulator

std::shared_ptr<kernelfuse::Device> kernelfuse::createSimulator(uint64_t seed) {
  return std::make_shared<simulator::Simulator>(seed);
}
