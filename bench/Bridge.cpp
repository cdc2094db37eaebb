// The few C functions through which bridge.py runs programs on PyTorch's tensors. They serve the
// benchmarks and the GPU tests, and are no public API. Each gives an error message, or null.

#include "kernelfuse/Compiler/Program.h"
#include "kernelfuse/Runtime/Binding.h"
#include "kernelfuse/Runtime/Cuda/CudaDevice.h"

using namespace kernelfuse;

/// As in bridge.py.
struct BridgeTensor {
  void *data;
  int64_t type, rank;
  const int64_t *shape, *strides;
};

template <typename Work>
static const char *report(Work work) {
  thread_local Status last;
  last = work();
  return last.ok() ? nullptr : last.getMessage().c_str();
}

extern "C" {

/// `tiles` holds the fields of TileOptions.
const char *bridgeBind(const char *source, const int64_t *tiles, const BridgeTensor *operands,
                       int64_t arguments, int64_t results, Binding **binding, int64_t *launches) {
  return report([&]() -> Status {
    KERNELFUSE_LET(device, openCudaDevice());
    KERNELFUSE_LET(arch, getArchitectureName(*device));
    TileOptions overrides{static_cast<int>(tiles[0]), static_cast<int>(tiles[1]), tiles[2],
                          tiles[3]};
    KERNELFUSE_LET(program,
                   Program::compile({"program.mlir", source}, {{}, arch, 0, {}, overrides}));
    std::vector<Tensor> tensors;
    for (const BridgeTensor &operand : std::span(operands, arguments + results))
      tensors.push_back({static_cast<ElementType>(operand.type), operand.data,
                         Shape(operand.shape, operand.shape + operand.rank),
                         Shape(operand.strides, operand.strides + operand.rank)});
    KERNELFUSE_LET(bound, Binding::create(program.load(device), std::span(tensors).first(arguments),
                                          std::span(tensors).last(results)));
    *launches = std::ssize(bound.getLaunches());
    *binding = new Binding(std::move(bound));
    return {};
  });
}

const char *bridgeLaunch(Binding *binding, Stream stream) {
  return report([&] { return binding->launch(stream); });
}

void bridgeDestroy(Binding *binding) { delete binding; }
}
