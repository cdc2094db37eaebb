// Look-back from states that would take too long to reach: the last epochs, and the last tile of a
// line of more than 2^32 elements.

#include "Harness.h"

namespace kernelfuse::testing {
namespace {

/// A device on which fresh look-back state can be preset, and grids cut short.
class Rigged final : public Device {
public:
  explicit Rigged(std::shared_ptr<Device> real) : real(std::move(real)) {}

  Result<std::unique_ptr<Graph>> createGraph() override {
    struct RiggedGraph final : Graph {
      RiggedGraph(Rigged &device, std::unique_ptr<Graph> real)
          : device(device), real(std::move(real)) {}
      Status launch(Stream stream, const Run *fresh) override {
        if (!fresh)
          return real->launch(stream, nullptr);
        Run run = *fresh;
        device.state = static_cast<char *>(run.writes.at(0).to);
        for (const auto &[offset, word] : device.presets) {
          const auto *bytes = reinterpret_cast<const char *>(&word);
          run.writes.push_back({device.state + offset, sizeof word,
                                std::make_shared<std::vector<char>>(bytes, bytes + sizeof word)});
        }
        run.launches.at(0).grid = std::min(run.launches.at(0).grid, device.maxGrid);
        return real->launch(stream, &run);
      }
      Status finish() override { return real->finish(); }
      Rigged &device;
      std::unique_ptr<Graph> real;
    };
    return std::unique_ptr<Graph>(std::make_unique<RiggedGraph>(*this, take(real->createGraph())));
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
  Status capture(Stream stream, const Run &run) override { return real->capture(stream, run); }
  Status trim() override { return real->trim(); }

  std::vector<std::pair<int64_t, uint64_t>> presets;
  uint32_t maxGrid = UINT32_MAX;
  char *state = nullptr;

private:
  std::shared_ptr<Device> real;
};

class LookBack : public ::testing::Test {
protected:
  void SetUp() override {
    Result<std::shared_ptr<Device>> opened = openDevice();
    if (!opened.ok() && !std::getenv("KERNELFUSE_REQUIRE_GPU"))
      GTEST_SKIP() << "needs a GPU";
    device = take(std::move(opened));
  }
  void run(Binding &binding) const {
    check(binding.launch());
    check(device->synchronize(nullptr));
  }

  std::shared_ptr<Device> device;
};

TEST_F(LookBack, EpochWrapsAndSkipsZero) {
  constexpr size_t length = 5000;
  auto rigged = std::make_shared<Rigged>(device);
  rigged->presets = {{0, uint64_t{0x7ffffffd} << 32}};
  Words in(*device, multiples(length)), out(*device, multiples(length));
  Binding binding =
      take(Binding::create(load(rigged, sumProgram, tinyTiles), {in.view}, {out.view}));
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

TEST_F(LookBack, LastTileOfAHugeLineIsAddressedIn64Bits) {
  std::string source = R"(
func.func @count(%x: tensor<?xi8>) -> tensor<?xi64> {
  %wide = arith.extui %x : tensor<?xi8> to tensor<?xi64>
  %s = kernel.scan add %wide axis = 0 : (tensor<?xi64>) -> tensor<?xi64>
  return %s : tensor<?xi64>
})";
  for (int64_t before : {int64_t{1} << 30, int64_t{1} << 32}) {
    // Only the last element of the result is memory. The input is one byte above it, repeated.
    Words memory(*device, {-1, -1, 1});
    char *base = static_cast<char *>(memory.view.data);
    Tensor in{ElementType::I8, base + 8, {before + 1}, {0}};
    Tensor out{ElementType::I64,
               reinterpret_cast<void *>(reinterpret_cast<intptr_t>(base) - 8 * before),
               {before + 1},
               {1}};
    auto rigged = std::make_shared<Rigged>(device);
    Binding binding = take(Binding::create(load(rigged, source), {in}, {out}));

    // As if all earlier tiles had run: the ticket, and the inclusive prefix of the group before.
    int64_t tiles = binding.getLaunches().front().grid,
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

} // namespace
} // namespace kernelfuse::testing
