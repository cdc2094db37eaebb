// Many replays, rebinds and threads. A real GPU gets the full counts.

#include "Harness.h"

#include <bit>
#include <malloc.h>
#include <random>
#include <span>
#include <thread>

namespace kernelfuse::testing {
namespace {

class Soak : public OnDevice {
protected:
  int64_t choose(int64_t onGpu, int64_t elsewhere) const {
    return GetParam() == KfDeviceCuda && isRealGpu() ? onGpu : elsewhere;
  }
  const char *getTuning() const { return choose(1, 0) ? "" : tinyTiles; }
  std::shared_ptr<void> getStream() const {
    return GetParam() == KfDeviceCuda ? createStream() : nullptr;
  }

  /// After a first round, which loads kernels and grows scratch, memory must not grow.
  void expectFlatMemory(const std::function<void()> &round) const {
    auto measure = [&] {
      struct mallinfo2 heap = mallinfo2();
      return std::pair<int64_t, int64_t>(heap.uordblks + heap.hblkhd,
                                         GetParam() == KfDeviceCuda ? getUsedGpuBytes() : 0);
    };
    round();
    device->trim();
    auto [hostBefore, gpuBefore] = measure();
    round();
    device->trim();
    auto [hostAfter, gpuAfter] = measure();
    EXPECT_LE(hostAfter - hostBefore, 1 << 20);
    EXPECT_LE(gpuAfter - gpuBefore, 0) << "a GPU counts the memory of other processes too";
  }
};

TEST_P(Soak, ReplaysCountUpInPlace) {
  kf::Executable executable = load(countProgram, getTuning());
  int64_t length = choose(100'000, 200), replays = choose(100'000, 50);
  Integers ones(*device, length, 1), total(*device, length);
  kf::Binding binding(executable, {ones, total}, {total});
  std::array streams{getStream(), getStream()};
  expectFlatMemory([&] {
    total.clear();
    for (int64_t replay = 0; replay < replays; ++replay)
      binding.launch(streams[replay / 10 % 2].get());
    device->synchronize(streams[(replays - 1) / 10 % 2].get());
    Values wanted(length);
    for (int64_t i = 0; i < length; ++i)
      wanted[i] = static_cast<int32_t>((i + 1) * replays);
    EXPECT_TRUE(total.get() == wanted);
  });
}

/// Sizes of every magnitude, on changing streams, with runs left in flight.
void rebind(const kf::Device &device, const kf::Executable &executable,
            std::span<const std::shared_ptr<void>> streams, int64_t most, int64_t count,
            uint64_t seed) {
  std::mt19937_64 random(seed);
  Branches operands(device, most);
  kf::Binding binding = operands.bind(executable, most);
  for (int32_t k = 0; k < count; ++k) {
    auto length =
        static_cast<int64_t>(random() % most >> random() % std::bit_width<uint64_t>(most)) + 1;
    KfStream stream = streams[random() % streams.size()].get();
    operands.update(binding, length, k);
    binding.launch(stream);
    if (random() % 3 > 0 && k + 1 < count)
      continue;
    device.synchronize(stream);
    ASSERT_TRUE(operands.holds(length, k)) << "length " << length << " in round " << k;
  }
}

TEST_P(Soak, RebindsToRandomSizes) {
  kf::Executable executable = load(branchesProgram, getTuning());
  std::array streams{getStream(), getStream()};
  expectFlatMemory(
      [&] { rebind(*device, executable, streams, choose(1 << 18, 700), choose(10'000, 60), 1); });
}

TEST_P(Soak, EightThreadsOnEightStreams) {
  kf::Executable executable = load(branchesProgram, getTuning());
  std::array<std::shared_ptr<void>, 8> streams;
  std::ranges::generate(streams, [&] { return getStream(); });
  expectFlatMemory([&] {
    std::array<std::jthread, 8> threads;
    for (size_t i = 0; i < threads.size(); ++i)
      threads[i] = std::jthread([&, i] {
        for (int bindings = 0; bindings < choose(20, 2); ++bindings)
          EXPECT_NO_THROW(rebind(*device, executable, {&streams[i], 1}, choose(1 << 18, 300),
                                 choose(50, 4), i + bindings));
      });
  });
}

TEST_P(Soak, ThreadsCompileAndOpenDevicesAtOnce) {
  std::array<std::jthread, 4> threads;
  for (std::jthread &thread : threads)
    thread = std::jthread([kind = GetParam()] {
      kf::Device own(kind);
      Integers in(own, 11, 1), out(own, 11);
      kf::Binding(kf::Executable(compile(sumProgram, "", &own), own), {in}, {out}).launch();
      own.synchronize();
      EXPECT_EQ(out.get(), multiples(11));
    });
}

INSTANTIATE_TEST_SUITE_P(, Soak,
                         onDevices({KfDeviceReference, KfDeviceCpu, KfDeviceSim, KfDeviceCuda}),
                         getDeviceName);

} // namespace
} // namespace kernelfuse::testing
