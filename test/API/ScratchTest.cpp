// The order of a binding's launches, and where its temporaries live.

#include "Harness.h"

namespace kernelfuse::testing {
namespace {

using Scratch = OnDevice;
constexpr int64_t length = 3000;

TEST_P(Scratch, IndependentKernelsAreBranches) {
  Branches operands(*device, length);
  kf::Binding binding = operands.bind(load(branchesProgram, tinyTiles), length, 7);
  std::vector<std::vector<uint32_t>> edges;
  for (const KfLaunch &launch : binding.getLaunches())
    edges.emplace_back(launch.after, launch.after + launch.afterCount);
  EXPECT_EQ(edges, (decltype(edges){{}, {0}, {}}));
  run(binding);
  EXPECT_TRUE(operands.holds(length, 7));
}

/// A vector with no memory, which is bound and never run.
kf::Tensor pretend(DLDevice place, int64_t number, int64_t size) {
  return {reinterpret_cast<void *>((number + 1) << 40), place, i32, {size}};
}

TEST_P(Scratch, BranchesShareTemporariesOnlyWhenThoseAreLarge) {
  kf::Executable executable = load(R"(
!T = tensor<?xi32>
func.func @two(%x: !T, %y: !T) -> (!T, !T) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %s = kernel.scan add %x axis = 0 : (!T) -> !T
  %n = tensor.dim %x, %c0 : !T
  %n1 = arith.subi %n, %c1 : index
  %r = tensor.extract_slice %s[%n1] [%n] [-1] : !T to !T
  %a = kernel.scan max %r axis = 0 : (!T) -> !T
  %t = kernel.scan xor %y axis = 0 : (!T) -> !T
  %m = tensor.dim %y, %c0 : !T
  %m1 = arith.subi %m, %c1 : index
  %q = tensor.extract_slice %t[%m1] [%m] [-1] : !T to !T
  %b = kernel.scan min %q axis = 0 : (!T) -> !T
  return %a, %b : !T, !T
})");
  for (auto [size, temporaries, roots] : {std::tuple{1 << 20, 2, 2}, {1 << 26, 1, 1}}) {
    auto at = [&](int64_t number) { return pretend(device->getPlace(), number, size); };
    kf::Binding binding(executable, {at(0), at(1)}, {at(2), at(3)});
    EXPECT_EQ(binding.getTemporaryBytes(), size_t{4} * size * temporaries);
    EXPECT_EQ(std::ranges::count(binding.getLaunches(), 0U, &KfLaunch::afterCount), roots);
  }
}

TEST_P(Scratch, EveryCohortOfABatchWaitsForTheTemporaryThatItTakesOver) {
  std::string source =
      "!T = tensor<?xi32>\nfunc.func @three(%x0: !T, %x1: !T, %x2: !T) -> (!T, !T, !T) {\n"
      "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n";
  for (char i : {'0', '1', '2'}) {
    std::string branch = R"(
  %s# = kernel.scan @ %x# axis = 0 : (!T) -> !T
  %n# = tensor.dim %x#, %c0 : !T
  %last# = arith.subi %n#, %c1 : index
  %r# = tensor.extract_slice %s#[%last#] [%n#] [-1] : !T to !T
  %y# = kernel.scan @ %r# axis = 0 : (!T) -> !T)";
    std::ranges::replace(branch, '#', i);
    for (size_t at = branch.find('@'); at != std::string::npos; at = branch.find('@'))
      branch.replace(at, 1, i == '0' ? "xor" : "add");
    source += branch;
  }
  auto at = [&](int64_t number, int64_t size) { return pretend(device->getPlace(), number, size); };
  // The second member is misaligned, and so takes another variant than the first.
  kf::Tensor odd = at(2, 1 << 20);
  odd.data = static_cast<char *>(odd.data) + 4;
  kf::Binding binding(load(source + "\nreturn %y0, %y1, %y2 : !T, !T, !T\n}"),
                      {at(0, 1 << 26), at(1, 1 << 20), odd},
                      {at(3, 1 << 26), at(4, 1 << 20), at(5, 1 << 20)});
  EXPECT_EQ(binding.getTemporaryBytes(), size_t{4} << 26);
  EXPECT_EQ(std::ranges::count(binding.getLaunches(), 0U, &KfLaunch::afterCount), 1);
}

TEST_P(Scratch, TemporariesGoIntoTheCallersMemory) {
  Branches operands(*device, length);
  kf::Binding binding = operands.bind(load(branchesProgram, tinyTiles), length);
  Integers memory(*device, binding.getTemporaryBytes() / 4 + 1);
  auto give = [&](void *start, size_t bytes) {
    auto temporaries = kf::defaults<KfTemporaries>();
    temporaries.memory = start;
    temporaries.bytes = bytes;
    binding.setTemporaries(temporaries);
    return errorOf([&] { run(binding); });
  };
  size_t needed = binding.getTemporaryBytes();
  EXPECT_THAT(give(memory.view.data, 16), HasSubstr("bytes for temporaries, but got 16"));
  EXPECT_THAT(give(memory.slice(1, {1}).data, needed), HasSubstr("is misaligned"));
  EXPECT_THAT(give(operands.x.view.data, needed), HasSubstr("overlaps the memory for temporaries"));
  EXPECT_EQ(give(memory.view.data, needed), "no error");
  EXPECT_TRUE(operands.holds(length));
  EXPECT_EQ(memory.get(length), multiples(length));
}

TEST_P(Scratch, TheCallersAllocatorGetsEverythingBack) {
  struct Pool {
    const kf::Device &device;
    std::map<void *, std::pair<std::shared_ptr<void>, size_t>> lent;
    int allocations = 0;
    bool isFull = false;
  } pool{*device};
  auto temporaries = kf::defaults<KfTemporaries>();
  temporaries.user = &pool;
  temporaries.allocate = [](void *user, size_t bytes) -> void * {
    Pool &own = *static_cast<Pool *>(user);
    if (own.isFull)
      return nullptr;
    ++own.allocations;
    std::shared_ptr<void> memory = own.device.allocate(bytes);
    own.lent[memory.get()] = {memory, bytes};
    return memory.get();
  };
  temporaries.release = [](void *user, void *memory, size_t bytes) {
    EXPECT_EQ(static_cast<Pool *>(user)->lent.extract(memory).mapped().second, bytes);
  };

  Branches operands(*device, length);
  {
    kf::Binding binding = operands.bind(load(branchesProgram, tinyTiles), 100);
    binding.setTemporaries(temporaries);
    pool.isFull = true;
    EXPECT_THAT(errorOf([&] { binding.launch(); }, KfOutOfMemory),
                HasSubstr("the caller's allocator has no 512 bytes"));
    pool.isFull = false;
    for (int64_t size : {100, 90, 3000, 2000}) {
      operands.update(binding, size, 1);
      binding.launch();
    }
  }
  device->trim();
  EXPECT_TRUE(operands.holds(2000, 1));
  EXPECT_EQ(pool.allocations, 2);
  EXPECT_TRUE(pool.lent.empty());
}

INSTANTIATE_TEST_SUITE_P(, Scratch, onDevices({KfDeviceSim, KfDeviceCuda}), getDeviceName);

} // namespace
} // namespace kernelfuse::testing
