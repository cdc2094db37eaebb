// The simulator as a device of the runtime.

#include "kernelfuse/Simulator/Simulator.h"

#include "Instrument.h"
#include "Scheduler.h"

#include <cstring>

namespace kernelfuse::simulator {
namespace {

class Simulator final : public Device, public std::enable_shared_from_this<Simulator> {
public:
  explicit Simulator(uint64_t seed) : random(seed) {}

  int getCapability() const override { return 0; }
  Result<Memory> allocate(size_t bytes) override { return heap->allocate(bytes); }
  Status upload(void *to, const void *from, size_t bytes) override {
    return download(to, from, bytes);
  }
  Status download(void *to, const void *from, size_t bytes) override {
    std::copy_n(static_cast<const char *>(from), bytes, static_cast<char *>(to));
    return {};
  }
  Status clear(void *memory, size_t bytes) override {
    std::fill_n(static_cast<char *>(memory), bytes, 0);
    return {};
  }
  Result<std::shared_ptr<Kernel>> load(const KernelImage &image) override {
    KERNELFUSE_LET(kernel, instrument(image));
    return std::shared_ptr<Kernel>(kernel);
  }
  Status synchronize(Stream) override { return {}; }
  Result<std::unique_ptr<Graph>> createGraph(std::span<const Launch> launches) override;
  Result<bool> isCapturing(Stream) override { return false; }
  Status capture(Stream, std::span<const Launch>, std::shared_ptr<void>) override {
    return invalidInput("the simulator has no streams to capture; use the device cuda");
  }

  Status run(std::span<const Launch> launches) {
    std::scoped_lock lock(running);
    for (const Launch &launch : launches) {
      const auto &kernel = static_cast<const SimulatedKernel &>(*launch.kernel);
      KERNELFUSE_TRY(
          runGrid({launch.description->name, kernel.entry, launch.values.data(), launch.grid,
                   launch.description->threads, kernel.sharedBytes, kernel.stackBytes},
                  *heap, random));
    }
    return {};
  }

private:
  std::shared_ptr<Heap> heap = std::make_shared<Heap>();
  std::mutex running;
  std::mt19937_64 random;
};

class SimulatedGraph final : public Graph {
public:
  SimulatedGraph(std::shared_ptr<Simulator> device, std::span<const Launch> launches)
      : device(std::move(device)), launches(launches.begin(), launches.end()) {}
  Status launch(Stream) override { return device->run(launches); }

private:
  std::shared_ptr<Simulator> device;
  std::vector<Launch> launches;
};

Result<std::unique_ptr<Graph>> Simulator::createGraph(std::span<const Launch> launches) {
  return std::unique_ptr<Graph>(std::make_unique<SimulatedGraph>(shared_from_this(), launches));
}

} // namespace
} // namespace kernelfuse::simulator

std::shared_ptr<kernelfuse::Device> kernelfuse::createSimulator(uint64_t seed) {
  return std::make_shared<simulator::Simulator>(seed);
}
