// Running inside a stream capture that the CUDA runtime API began.

#include "Cudart.h"
#include "Harness.h"

#include <thread>

namespace kernelfuse::testing {
namespace {

/// The caller's own kernels. `fill` sets 11 integers, and `again` counts down and ends a loop at 0.
constexpr const char *callersPtx = R"(
.version 8.3
.target sm_75
.address_size 64
.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);
.visible .entry fill(.param .u64 to, .param .u32 value) {
  .reg .b64 %a, %o;
  .reg .b32 %t, %v;
  ld.param.u64 %a, [to];
  ld.param.u32 %v, [value];
  mov.u32 %t, %tid.x;
  mul.wide.u32 %o, %t, 4;
  add.u64 %a, %a, %o;
  st.global.u32 [%a], %v;
}
.visible .entry again(.param .u64 counter, .param .u64 loop) {
  .reg .b64 %a, %h;
  .reg .b32 %v;
  ld.param.u64 %a, [counter];
  ld.param.u64 %h, [loop];
  ld.global.u32 %v, [%a];
  sub.u32 %v, %v, 1;
  st.global.u32 [%a], %v;
  {
    .param .b64 handle;
    .param .b32 value;
    st.param.b64 [handle], %h;
    st.param.b32 [value], %v;
    call.uni cudaGraphSetConditional, (handle, value);
  }
})";

template <typename Second>
void launchOwn(const char *name, cudaStream_t stream, unsigned threads, void *first, Second second,
               bool isProgrammatic = false) {
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  check(cudaLibraryLoadData(&library, callersPtx, nullptr, nullptr, 0, nullptr, nullptr, 0));
  check(cudaLibraryGetKernel(&kernel, library, name));
  cudaLaunchAttribute attribute{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  attribute.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{{1, 1, 1}, {threads, 1, 1}, 0, stream, &attribute, isProgrammatic};
  std::array<void *, 2> parameters{static_cast<void *>(&first), &second};
  check(cudaLaunchKernelExC(&config, kernel, parameters.data()));
}

class Capture : public OnDevice {
protected:
  cudaGraph_t capture(cudaStreamCaptureMode mode, const std::function<void(cudaStream_t)> &work,
                      cudaGraph_t into = nullptr) const {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreate(&stream));
    check(into ? cudaStreamBeginCaptureToGraph(stream, into, nullptr, nullptr, 0, mode)
               : cudaStreamBeginCapture(stream, mode));
    work(stream);
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaStreamDestroy(stream));
    return graph;
  }

  static void expectShape(cudaGraph_t graph, size_t kernels, size_t plainEdges,
                          size_t otherEdges = 0) {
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
    count = 64;
    std::vector<cudaGraphNode_t> from(count), to(count);
    std::vector<cudaGraphEdgeData> edges(count);
    check(cudaGraphGetEdges(graph, from.data(), to.data(), edges.data(), &count));
    edges.resize(count);
    EXPECT_EQ(count, plainEdges + otherEdges);
    EXPECT_EQ(std::ranges::count(edges, 0, &cudaGraphEdgeData::type), plainEdges);
  }

  /// Takes the graph, and calls `verify` after each of three replays.
  void replay(cudaGraph_t graph, const std::function<void()> &verify) const {
    cudaGraphExec_t instance = nullptr;
    check(cudaGraphInstantiate(&instance, graph));
    check(cudaGraphDestroy(graph));
    for (int i = 0; i < 3; ++i) {
      // All that has been dropped is freed and spoilt, so the graph must hold what it needs.
      device->trim();
      Integers spoiler(*device, 1 << 16, -1);
      check(cudaGraphLaunch(instance, nullptr));
      check(cudaDeviceSynchronize());
      verify();
    }
    check(cudaGraphExecDestroy(instance));
    check(cudaGetLastError());
  }

  /// Opens a device, compiles, binds, launches, and drops it all.
  static void runOnce(cudaStream_t stream, const char *source, const kf::Tensors &arguments,
                      const kf::Tensors &results) {
    kf::Device own(KfDeviceCuda);
    kf::Binding(kf::Executable(compile(source, "", &own), own), arguments, results).launch(stream);
  }
};

void expectSumOfOnes(const Integers &out) {
  EXPECT_TRUE(out.get() == multiples(out.view.shape[0]));
  out.clear();
}

constexpr std::array modes{cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal,
                           cudaStreamCaptureModeRelaxed};

TEST_P(Capture, FirstCallOnElevenOnesIsSilentAndRight) {
  for (cudaStreamCaptureMode mode : modes) {
    Integers in(*device, 11, 1), out(*device, 11);
    ::testing::internal::CaptureStderr();
    EXPECT_NO_THROW({
      cudaGraph_t graph =
          capture(mode, [&](cudaStream_t stream) { runOnce(stream, sumProgram, {in}, {out}); });
      expectShape(graph, 1, 0);
      replay(graph, [&] { expectSumOfOnes(out); });
    });
    EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
  }
}

TEST_P(Capture, FollowsACallersProgrammaticEdge) {
  if (kfDeviceGetCapability(device->get()) < 90)
    GTEST_SKIP() << "needs sm_90";
  Integers other(*device, 11), in(*device, 11), out(*device, 11);
  Branches operands(*device, 1 << 20);
  cudaGraph_t graph = capture(cudaStreamCaptureModeGlobal, [&](cudaStream_t stream) {
    launchOwn("fill", stream, 11, other.view.data, 2);
    launchOwn("fill", stream, 11, in.view.data, 1, /*isProgrammatic=*/true);
    runOnce(stream, sumProgram, {in}, {out});
    operands.bind(load(branchesProgram), 1 << 20).launch(stream);
  });
  expectShape(graph, 6, 4, 1);
  replay(graph, [&] {
    expectSumOfOnes(out);
    in.clear();
    EXPECT_TRUE(operands.holds(1 << 20));
  });
}

TEST_P(Capture, SmallAndLargeScansOutliveTheirBindings) {
  Integers smallIn(*device, 11, 1), smallOut(*device, 11), largeIn(*device, 1 << 22, 1),
      largeOut(*device, 1 << 22);
  for (bool isBatch : {false, true}) {
    cudaGraph_t graph = capture(cudaStreamCaptureModeGlobal, [&](cudaStream_t stream) {
      if (isBatch)
        return runOnce(stream, twoSumsProgram, {smallIn, largeIn}, {smallOut, largeOut});
      runOnce(stream, sumProgram, {smallIn}, {smallOut});
      runOnce(stream, sumProgram, {largeIn}, {largeOut});
    });
    expectShape(graph, 2 - isBatch, 1 - isBatch);
    replay(graph, [&] {
      expectSumOfOnes(smallOut);
      expectSumOfOnes(largeOut);
    });
  }
}

TEST_P(Capture, BranchesPartAndMeetAgain) {
  Branches operands(*device, 1 << 20);
  Integers after(*device, 1 << 20);
  for (cudaStreamCaptureMode mode : modes) {
    cudaGraph_t graph = capture(mode, [&](cudaStream_t stream) {
      operands.bind(load(branchesProgram), 1 << 20, 3).launch(stream);
      runOnce(stream, sumProgram, {operands.flipped}, {after});
    });
    expectShape(graph, 4, 3);
    replay(graph, [&] {
      EXPECT_TRUE(operands.holds(1 << 20, 3));
      EXPECT_TRUE(after.get() == multiples(1 << 20, 6 ^ 5));
      operands.flipped.clear();
    });
  }
}

TEST_P(Capture, RunsInTheBodyOfALoop) {
  constexpr int32_t iterations = 5, length = 1 << 20;
  Integers ones(*device, length, 1), total(*device, length), counter(*device, 1, iterations);
  cudaGraph_t graph = nullptr;
  check(cudaGraphCreate(&graph, 0));
  cudaGraphNodeParams loop{.type = cudaGraphNodeTypeConditional};
  check(cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1,
                                         cudaGraphCondAssignDefault));
  loop.conditional.type = cudaGraphCondTypeWhile;
  loop.conditional.size = 1;
  cudaGraphNode_t node = nullptr;
  check(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop));
  auto body = [&](cudaStream_t stream) {
    runOnce(stream, countProgram, {ones, total}, {total});
    launchOwn("again", stream, 1, counter.view.data, loop.conditional.handle);
  };
  capture(cudaStreamCaptureModeGlobal, body, loop.conditional.phGraph_out[0]);
  replay(graph, [&] {
    EXPECT_TRUE(total.get() == multiples(length, iterations));
    total.clear();
    counter.set({iterations});
  });
}

TEST_P(Capture, SurvivesAnotherThreadThatBindsLaunchesAndFrees) {
  Integers in(*device, 11, 1), out(*device, 11);
  kf::Executable executable = load(branchesProgram);
  std::shared_ptr<void> own = createStream(), captured = createStream();
  check(cudaStreamBeginCapture(static_cast<cudaStream_t>(captured.get()),
                               cudaStreamCaptureModeGlobal));
  std::jthread([&] {
    Branches operands(*device, 1 << 23);
    for (int round = 0; round < 4; ++round) {
      operands.bind(executable, 1 << 23, round).launch(own.get());
      device->synchronize(own.get());
      EXPECT_TRUE(operands.holds(1 << 23, round));
    }
  }).join();
  runOnce(static_cast<cudaStream_t>(captured.get()), sumProgram, {in}, {out});
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(static_cast<cudaStream_t>(captured.get()), &graph));
  replay(graph, [&] { expectSumOfOnes(out); });
}

INSTANTIATE_TEST_SUITE_P(, Capture, ::testing::Values(KfDeviceCuda), getDeviceName);

} // namespace
} // namespace kernelfuse::testing
