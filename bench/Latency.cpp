// kernel-latency: what a small program costs the GPU inside a graph, and what calls cost the host.

#include "kernelfuse/kernelfuse.hpp"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>

static constexpr const char *source = R"(
func.func @sum(%x: tensor<?xi32>) -> tensor<?xi32> {
  %s = kernel.scan add %x axis = 0 : (tensor<?xi32>) -> tensor<?xi32>
  return %s : tensor<?xi32>
})";
/// Few enough that the host never waits for room in the GPU's queue.
static constexpr int calls = 200;

static void check(cudaError_t error) {
  if (error != cudaSuccess)
    throw std::runtime_error(cudaGetErrorString(error));
}

/// Prints the median of 21 samples, each the microseconds of so many calls.
static void print(const char *what, const std::function<double()> &sample) {
  std::vector<double> samples(21);
  std::ranges::generate(samples, sample);
  std::ranges::sort(samples);
  std::printf("| %s | %.2f |\n", what, samples[samples.size() / 2] / calls);
}

static void measure() {
  kf::Device device(KfDeviceCuda);
  kf::Executable executable(
      kf::Program::compile(source, {.size = sizeof(KfCompileOptions), .device = device.get()}),
      device);
  constexpr int64_t large = 1 << 17;
  std::shared_ptr<void> in = device.allocate(4 * large), out = device.allocate(8 * large);
  kf::Tensor x{in.get(), device.getPlace(), {kDLInt, 32, 1}, {11}}, y = x;
  y.data = out.get();
  kf::Binding binding(executable, {x}, {y});
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t instance = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int i = 0; i < calls; ++i)
    binding.launch(stream);
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&instance, graph));
  cudaEvent_t start = nullptr, stop = nullptr;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&stop));
  std::puts("| what | µs |\n|---|---|");
  print("GPU: a scan of 11 elements inside a graph", [&] {
    check(cudaEventRecord(start, stream));
    check(cudaGraphLaunch(instance, stream));
    check(cudaEventRecord(stop, stream));
    check(cudaEventSynchronize(stop));
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start, stop));
    return milliseconds * 1000.0;
  });

  auto onHost = [&](const char *what, const std::function<void(int)> &call) {
    print(what, [&] {
      device.synchronize(stream);
      auto begin = std::chrono::steady_clock::now();
      for (int i = 0; i < calls; ++i)
        call(i);
      return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - begin)
          .count();
    });
  };
  onHost("host: launch", [&](int) { binding.launch(stream); });
  onHost("host: update to a new pointer, and launch", [&](int i) {
    y.data = static_cast<char *>(out.get()) + 16 * i;
    binding.update({x}, {y});
    binding.launch(stream);
  });
  onHost("host: update to a new size with look-back, and launch", [&](int i) {
    x.shape = y.shape = {large >> i % 2};
    binding.update({x}, {y});
    binding.launch(stream);
  });
  onHost("host: bind, launch and destroy",
         [&](int) { kf::Binding(executable, {x}, {y}).launch(stream); });
  device.synchronize(stream);
}

int main() {
  try {
    measure();
  } catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
