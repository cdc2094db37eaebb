// Look-back from states that would take too long to reach: the last epochs, and the last tile of a
// line of more than 2^32 elements.

#include "Harness.h"

namespace kernelfuse::testing {
namespace {

/// A device on which fresh look-back state can be preset, and grids cut short.
class Rigged final : public Device {
public:
  explicit Rigged(std::shared_ptr<Device> real) : real(std::move(real)) {}

  Status clear(void *memory, size_t bytes) override {
    KERNELFUSE_TRY(real->clear(memory, bytes));
    state = static_cast<char *>(memory);
    for (auto [offset, word] : presets)
      KERNELFUSE_TRY(real->upload(state + offset, &word, sizeof word));
    return {};
  }
  Result<std::unique_ptr<Graph>> createGraph(std::span<const Launch> launches) override {
    Launch launch = launches.front();
    launch.grid = std::min(launch.grid, maxGrid);
    return real->createGraph({&launch, 1});
  }

  int getCapability() const override { return real->getCapability(); }
  Result<Memory> allocate(size_t bytes) override { return real->allocate(bytes); }
  Status upload(void *to, const void *from, size_t bytes) override {
    return real->upload(to, from, bytes);
  }
  Status download(void *to, const void *from, size_t bytes) override {
    return real->download(to, from, bytes);
  }
  Result<std::shared_ptr<Kernel>> load(const KernelImage &image) override {
    return real->load(image);
  }
  Status synchronize(Stream stream) override { return real->synchronize(stream); }
  Result<bool> isCapturing(Stream stream) override { return real->isCapturing(stream); }
  Status capture(Stream stream, std::span<const Launch> launches,
                 std::shared_ptr<void> resources) override {
    return real->capture(stream, launches, std::move(resources));
  }

  std::vector<std::pair<int64_t, uint64_t>> presets;
  uint32_t maxGrid = UINT32_MAX;
  char *state = nullptr;

private:
  std::shared_ptr<Device> real;
};

using LookBack = OnDevice;

TEST_P(LookBack, EpochWrapsAndSkipsZero) {
  constexpr size_t length = 5000;
  auto rigged = std::make_shared<Rigged>(device);
  rigged->presets = {{0, uint64_t{0x7ffffffd} << 32}};
  Integers in(*device, multiples(length)), out(*device, multiples(length));
  Binding binding =
      take(Binding::create(load(rigged, sumProgram, tinyTiles), {&in.view, 1}, {&out.view, 1}));
  int32_t value = 0;
  for (uint64_t epoch : {0x7ffffffe, 0x7fffffff, 1, 2}) {
    // New inputs each time, so that a stale slot would show.
    in.set(std::vector<int32_t>(length, ++value));
    run(binding);
    EXPECT_EQ(out.get(), multiples(length, value));
    uint64_t word = 0;
    check(device->download(&word, rigged->state, sizeof word));
    EXPECT_EQ(word, epoch << 32);
  }
}

TEST_P(LookBack, LastTileOfAHugeLineIsAddressedIn64Bits) {
  std::string source = R"(
func.func @count(%x: tensor<?xi8>) -> tensor<?xi64> {
  %wide = arith.extui %x : tensor<?xi8> to tensor<?xi64>
  %s = kernel.scan add %wide axis = 0 : (tensor<?xi64>) -> tensor<?xi64>
  return %s : tensor<?xi64>
})";
  for (int64_t before : {int64_t{1} << 30, int64_t{1} << 32}) {
    // Only the last element of the result is memory. The input is one byte above it, repeated.
    Integers memory(*device, {-1, -1, 1});
    char *base = static_cast<char *>(memory.view.data);
    Tensor in{ElementType::I8, base + 8, {before + 1}, {0}};
    Tensor out{ElementType::I64,
               reinterpret_cast<void *>(reinterpret_cast<intptr_t>(base) - 8 * before),
               {before + 1},
               {1}};
    auto rigged = std::make_shared<Rigged>(device);
    Binding binding = take(Binding::create(load(rigged, source), {&in, 1}, {&out, 1}));

    // As if all earlier tiles had run: the ticket, and the inclusive prefix of the group before.
    int64_t tiles = binding.getLaunches().at(0).grid,
            slot = 32 + 32 * (tiles + (tiles - 1) / 32 - 1);
    uint64_t inclusive = uint64_t{3} << 32;
    rigged->presets = {{0, tiles - 1},
                       {slot, inclusive | (before & UINT32_MAX)},
                       {slot + 8, inclusive | before >> 32}};
    rigged->maxGrid = 1;
    run(binding);
    EXPECT_EQ(memory.get(), (std::vector{static_cast<int32_t>(before + 1),
                                         static_cast<int32_t>(before >> 32), 1}));
  }
}

INSTANTIATE_TEST_SUITE_P(, LookBack, ::testing::Values("sim", "cuda"), getDeviceName);

} // namespace
} // namespace kernelfuse::testing
