// A libFuzzer target for the reader of artifacts, and for the runtime that follows what it accepts.

#include "kernelfuse/Artifact/Artifact.h"
#include "kernelfuse/Runtime/Operands.h"

#include "kernelfuse/Runtime/Binding.h"
#include "kernelfuse/Runtime/HostDevice.h"

using namespace kernelfuse;

namespace {
/// It takes any kernel and any run, and touches nothing.
struct Nowhere final : HostDevice {
  struct Idle final : Graph {
    Status launch(Stream, const Run *) override { return {}; }
    Status finish() override { return {}; }
  };
  Result<Memory> allocate(size_t) override {
    return Memory(reinterpret_cast<void *>(uintptr_t{1} << 60), [](void *) {});
  }
  /// The runtime itself writes to this.
  Result<Memory> allocateHost(size_t bytes) override { return HostDevice::allocate(bytes); }
  Result<std::shared_ptr<Kernel>> load(const KernelImage &) override {
    return std::make_shared<Kernel>();
  }
  Result<std::unique_ptr<Graph>> createGraph() override {
    return std::unique_ptr<Graph>(std::make_unique<Idle>());
  }
};
} // namespace

static Status launch(const std::shared_ptr<const format::ArtifactT> &artifact, int64_t size) {
  KERNELFUSE_LET(executable, Executable::fromArtifact(std::make_shared<Nowhere>(), artifact));
  const format::PlanT &plan = executable->getPlan();
  uintptr_t address = 0;
  auto pretend = [&](const format::OperandT &operand, const Shape &shape) {
    address += uintptr_t{1} << 52;
    return Tensor{operand.type, reinterpret_cast<void *>(address), shape, getPackedStrides(shape)};
  };
  std::vector<Tensor> arguments, results;
  for (const auto &argument : plan.arguments) {
    Shape shape = argument->shape;
    std::ranges::replace(shape, -1, size);
    KERNELFUSE_TRY(countElements(shape).getStatus());
    arguments.push_back(pretend(*argument, shape));
    if (argument->scalar)
      arguments.back().data = &size;
  }
  KERNELFUSE_LET(shapes, inferResultShapes(plan, arguments));
  for (size_t i = 0; i < shapes.size(); ++i)
    results.push_back(pretend(*plan.results[i], shapes[i]));
  KERNELFUSE_LET(binding, Binding::create(executable, arguments, results));
  return binding.launch();
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::string_view bytes(reinterpret_cast<const char *>(data), size);
  std::ignore = readArtifact(bytes, "fuzzed");
  // With a true checksum, mutations reach the tables.
  constexpr size_t headerBytes = 32;
  auto artifact = readArtifact(seal(bytes.substr(std::min(size, headerBytes))), "fuzzed");
  for (int64_t length : {0, 3, 100'000})
    if (artifact.ok())
      std::ignore = launch(*artifact, length);
  return 0;
}
