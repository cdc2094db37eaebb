// Running inside a stream capture that the CUDA runtime API began.

#include "Harness.h"

#include <cuda_runtime_api.h>

namespace kernelfuse::testing {
namespace {

void check(cudaError_t error) {
  if (error != cudaSuccess)
    throw std::runtime_error(cudaGetErrorName(error));
}
using testing::check;

class Capture : public OnDevice {
protected:
  /// Captures `work`, which gets the stream, and then calls `verify` after each of three replays.
  void captureAndReplay(cudaStreamCaptureMode mode, size_t kernels,
                        const std::function<void(Stream)> &work,
                        const std::function<void()> &verify) const {
    cudaStream_t stream = nullptr;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t instance = nullptr;
    check(cudaStreamCreate(&stream));
    check(cudaStreamBeginCapture(stream, mode));
    work(stream);
    check(cudaStreamEndCapture(stream, &graph));

    size_t count = 0;
    check(cudaGraphGetNodes(graph, nullptr, &count));
    EXPECT_EQ(count, kernels);
    std::vector<cudaGraphNode_t> nodes(count);
    check(cudaGraphGetNodes(graph, nodes.data(), &count));
    for (cudaGraphNode_t node : nodes) {
      cudaGraphNodeType type{};
      check(cudaGraphNodeGetType(node, &type));
      EXPECT_EQ(type, cudaGraphNodeTypeKernel);
    }
    check(cudaGraphInstantiate(&instance, graph));
    check(cudaGraphDestroy(graph));
    for (int replay = 0; replay < 3; ++replay) {
      check(cudaGraphLaunch(instance, stream));
      // This also frees all that has been dropped, so the graph must hold what it needs.
      check(device->synchronize(stream));
      verify();
    }
    check(cudaGraphExecDestroy(instance));
    check(cudaStreamDestroy(stream));
    check(cudaGetLastError());
  }

  /// Compiles, binds, launches and drops the binding.
  void sumOnce(Stream stream, const Integers &in, const Integers &out) const {
    check(take(Binding::create(load(device, sumProgram), {&in.view, 1}, {&out.view, 1}))
              .launch(stream));
  }
};

void expectSumOfOnes(const Integers &out) {
  EXPECT_TRUE(out.get() == multiples(out.view.shape[0]));
  out.set(std::vector<int32_t>(out.view.shape[0]));
}

TEST_P(Capture, FirstCallOnElevenOnesIsSilentAndRight) {
  for (cudaStreamCaptureMode mode : {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal,
                                     cudaStreamCaptureModeRelaxed}) {
    Integers in(*device, std::vector<int32_t>(11, 1)), out(*device, std::vector<int32_t>(11));
    ::testing::internal::CaptureStderr();
    EXPECT_NO_THROW(captureAndReplay(
        mode, 1, [&](Stream stream) { sumOnce(stream, in, out); }, [&] { expectSumOfOnes(out); }));
    EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
  }
}

TEST_P(Capture, SmallAndLargeScansOutliveTheirBindings) {
  std::vector<int32_t> few(11, 1), many(1 << 22, 1);
  Integers smallIn(*device, few), smallOut(*device, few), largeIn(*device, many),
      largeOut(*device, many);
  auto work = [&](Stream stream) {
    sumOnce(stream, smallIn, smallOut);
    sumOnce(stream, largeIn, largeOut);
  };
  captureAndReplay(cudaStreamCaptureModeGlobal, 2, work, [&] {
    expectSumOfOnes(smallOut);
    expectSumOfOnes(largeOut);
  });
}

TEST_P(Capture, ArgumentTableOutlivesItsBindingAndNeedsNoCopyNode) {
  std::vector<int32_t> few(11, 1), many(1 << 20, 1);
  Integers smallIn(*device, few), smallOut(*device, few), largeIn(*device, many),
      largeOut(*device, many);
  auto work = [&](Stream stream) {
    check(take(Binding::create(load(device, twoSumsProgram), std::array{smallIn.view, largeIn.view},
                               std::array{smallOut.view, largeOut.view}))
              .launch(stream));
  };
  captureAndReplay(cudaStreamCaptureModeGlobal, 1, work, [&] {
    expectSumOfOnes(smallOut);
    expectSumOfOnes(largeOut);
  });
}

INSTANTIATE_TEST_SUITE_P(, Capture, ::testing::Values("cuda"), getDeviceName);

} // namespace
} // namespace kernelfuse::testing
