// Runs a program or an artifact on one device, from host tensors to host tensors.

#include "Runner.h"

#include "kernelfuse/Artifact/Artifact.h"
#include "kernelfuse/Runtime/Cuda/CudaDevice.h"
#include "kernelfuse/Simulator/Simulator.h"

#include "llvm/Support/JSON.h"

#include <chrono>

namespace kernelfuse::tools {

/// Calls `work`, and adds the time that it took to `total`.
template <typename Unit, typename Work>
static auto measure(double &total, Work work) {
  auto start = std::chrono::steady_clock::now();
  auto result = work();
  total += std::chrono::duration<double, Unit>(std::chrono::steady_clock::now() - start).count();
  return result;
}

static size_t getBytes(const Tensor &tensor) {
  return *countElements(tensor.shape) * getByteSize(tensor.type);
}

std::string Report::toJson() const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::json::OStream json(stream, /*IndentSize=*/2);
  json.object([&] {
    json.attribute("device", std::array{"auto", "cuda", "sim", "cpu"}[static_cast<size_t>(device)]);
    json.attributeArray("launches", [&] {
      for (const LaunchSummary &launch : launches)
        json.object([&] {
          json.attribute("kernel", llvm::json::isUTF8(launch.kernel)
                                       ? launch.kernel
                                       : llvm::json::fixUTF8(launch.kernel));
          json.attribute("schedule", launch.schedule);
          json.attribute("parameter_bytes", launch.parameterBytes);
          json.attribute("grid", launch.grid);
          json.attribute("block", launch.threads);
        });
    });
    json.attribute("scratch_bytes", scratchBytes);
    json.attribute("compile_ms", compileMilliseconds);
    json.attribute("run_us", runMicroseconds);
  });
  return text + "\n";
}

Status Runner::openDevice(DeviceKind kind, uint64_t seed) {
  report.device = kind == DeviceKind::Auto ? DeviceKind::Cpu : kind;
  if (kind == DeviceKind::Sim)
    device = createSimulator(seed);
  if (kind != DeviceKind::Auto && kind != DeviceKind::Cuda)
    return {};
  Result<std::shared_ptr<Device>> gpu = openCudaDevice();
  Status usable = gpu.ok() ? getArchitectureName(**gpu).getStatus() : gpu.getStatus();
  if (!usable.ok())
    return kind == DeviceKind::Auto && usable.getCode() == StatusCode::Unavailable ? Status()
                                                                                   : usable;
  device = *gpu;
  report.device = DeviceKind::Cuda;
  return {};
}

Status Runner::compile(const File &source, CompileOptions options) {
  if (!device) {
    KERNELFUSE_LET(program, ReferenceProgram::compile(source, options));
    reference = program;
    return {};
  }
  if (options.arch.empty())
    options.arch = *getArchitectureName(*device);
  KERNELFUSE_LET(program, Program::compile(source, options));
  executable = program.load(device);
  return {};
}

static File restore(const format::FileT &file) {
  return {file.name, {file.contents.begin(), file.contents.end()}};
}

Result<Runner> Runner::create(File source, CompileOptions options, DeviceKind kind, uint64_t seed) {
  Runner runner;
  KERNELFUSE_TRY(runner.openDevice(kind, seed));
  if (looksLikeArtifact(source.contents)) {
    KERNELFUSE_LET(artifact, readArtifact(source.contents, source.name));
    if (!options.entry.empty() && options.entry != artifact->plan->name)
      return invalidInput("artifact '", source.name, "' holds '", artifact->plan->name,
                          "' alone; leave out --entry");
    if (runner.report.device == DeviceKind::Cuda) {
      runner.executable = Executable::fromArtifact(runner.device, artifact);
      return runner;
    }
    source = restore(*artifact->source);
    options = {artifact->plan->name, artifact->architecture, artifact->parameter_budget, {}, {}};
    for (const auto &library : artifact->libraries)
      options.libraries.push_back(restore(*library));
  }
  KERNELFUSE_TRY(measure<std::milli>(runner.report.compileMilliseconds,
                                     [&] { return runner.compile(source, options); }));
  return runner;
}

Result<std::vector<OwnedTensor>> Runner::runOnDevice(std::span<const Tensor> arguments, bool warm) {
  KERNELFUSE_LET(shapes, executable->inferResultShapes(arguments));
  const format::PlanT &plan = executable->getPlan();
  std::vector<Memory> memories;
  auto allocate = [&](Tensor &tensor) -> Status {
    KERNELFUSE_LET(memory, device->allocate(getBytes(tensor)));
    tensor.data = memories.emplace_back(memory).get();
    return {};
  };
  std::vector<Tensor> inputs(arguments.begin(), arguments.end()), outputs;
  std::vector<OwnedTensor> results;
  for (size_t i = 0; i < shapes.size(); ++i) {
    KERNELFUSE_LET(result, allocateOnHost(plan.results[i]->type, shapes[i]));
    results.push_back(result);
    outputs.emplace_back(result.view).data = nullptr;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (plan.arguments[i]->scalar)
      continue;
    KERNELFUSE_TRY(allocate(inputs[i]));
    // A result that may be in place is, if it has its argument's layout.
    if (size_t result = plan.arguments[i]->alias; result < outputs.size() &&
                                                  outputs[result].shape == inputs[i].shape &&
                                                  outputs[result].strides == inputs[i].strides)
      outputs[result] = inputs[i];
  }
  for (Tensor &output : outputs)
    if (!output.data)
      KERNELFUSE_TRY(allocate(output));
  auto upload = [&]() -> Status {
    for (size_t i = 0; i < inputs.size(); ++i)
      if (!plan.arguments[i]->scalar)
        KERNELFUSE_TRY(device->upload(inputs[i].data, arguments[i].data, getBytes(inputs[i])));
    return {};
  };

  // Binding compiles the variants that it chooses.
  KERNELFUSE_LET(binding, measure<std::milli>(report.compileMilliseconds, [&] {
                   return Binding::create(executable, inputs, outputs);
                 }));
  auto replay = [&] {
    Status launched = binding.launch();
    return launched.ok() ? device->synchronize(nullptr) : launched;
  };
  if (warm && report.device == DeviceKind::Cuda) {
    KERNELFUSE_TRY(upload());
    KERNELFUSE_TRY(replay());
  }
  KERNELFUSE_TRY(upload());
  KERNELFUSE_TRY(measure<std::micro>(report.runMicroseconds, replay));
  report.launches = binding.getLaunches();
  report.scratchBytes = binding.getScratchBytes();
  for (size_t i = 0; i < results.size(); ++i)
    KERNELFUSE_TRY(device->download(results[i].view.data, outputs[i].data, getBytes(outputs[i])));
  return results;
}

Result<std::vector<OwnedTensor>> Runner::run(std::span<const Tensor> arguments, bool warm) {
  if (executable)
    return runOnDevice(arguments, warm);
  return measure<std::micro>(report.runMicroseconds, [&] { return reference->run(arguments); });
}

} // namespace kernelfuse::tools
