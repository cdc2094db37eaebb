// Runs a program on one device, from host tensors to host tensors.

#include "Runner.h"

#include "Client/Progress.h"
#include "kernelfuse/Runtime/DLPack.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/JSON.h"

#include <chrono>

namespace kernelfuse::tools {

/// Calls `work`, and adds the time that it took to `total`.
template <typename Unit, typename Work>
static auto measure(double &total, Work work) {
  llvm::scope_exit add([&total, start = std::chrono::steady_clock::now()] {
    total += std::chrono::duration<double, Unit>(std::chrono::steady_clock::now() - start).count();
  });
  return work();
}

template <typename Work>
static auto measureCompiling(double &milliseconds, Work work) {
  Progress progress;
  return measure<std::milli>(milliseconds, work);
}

static size_t getBytes(const Tensor &tensor) {
  return *countElements(tensor.shape) * getByteSize(tensor.type);
}

std::string Runner::getReport() {
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::json::OStream json(stream, /*IndentSize=*/2);
  auto asText = [](const char *bytes) {
    return llvm::json::isUTF8(bytes) ? bytes : llvm::json::fixUTF8(bytes);
  };
  json.object([&] {
    json.attribute("device",
                   std::array{"auto", "cuda", "sim", "cpu", "reference"}[device.getKind()]);
    json.attributeArray("launches", [&] {
      for (const KfLaunch &launch : binding->getLaunches())
        json.object([&] {
          json.attribute("kernel", asText(launch.kernel));
          json.attribute("schedule", asText(launch.schedule));
          json.attribute("parameter_bytes", launch.parameterBytes);
          json.attribute("grid", launch.grid);
          json.attribute("block", launch.block);
          json.attribute("after",
                         llvm::json::Array(llvm::ArrayRef(launch.after, launch.afterCount)));
        });
    });
    json.attribute("scratch_bytes", binding->getScratchBytes());
    json.attribute("compile_ms", compileMilliseconds);
    json.attribute("run_us", runMicroseconds);
  });
  return text + "\n";
}

std::string Runner::explain(const kf::Program &program) const {
  return program.emitChosen(KfOutputExplanation, inputs, outputs);
}

kf::Program Runner::compile(const File &source, KfCompileOptions options) {
  options.device = device.get();
  return measureCompiling(compileMilliseconds, [&] {
    return kf::Program::compile(source.contents, options, source.name.c_str());
  });
}

void Runner::load(const kf::Program &program) {
  measureCompiling(compileMilliseconds, [&] { executable.emplace(program, device); });
}

Result<std::vector<OwnedTensor>> Runner::run(const kf::Program &program,
                                             std::span<const Tensor> arguments, bool warm) {
  for (const Tensor &argument : arguments)
    inputs.push_back(toDLPack(argument, {kDLCPU, 0}));
  std::vector<OwnedTensor> results;
  for (const kf::Tensor &inferred : program.inferResults(inputs)) {
    KERNELFUSE_LET(result, allocateOnHost(*fromDLPack(inferred.dtype), inferred.shape));
    results.push_back(std::move(result));
  }
  for (const OwnedTensor &result : results)
    outputs.emplace_back(toDLPack(result.view, device.getPlace())).data = nullptr;

  auto allocate = [&](const Tensor &like) {
    return memories.emplace_back(device.allocate(getBytes(like))).get();
  };
  std::vector<size_t> uploaded;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const KfOperand &operand = *kfProgramGetArgument(program.get(), i);
    if (operand.isScalar)
      continue;
    inputs[i].device = device.getPlace();
    inputs[i].data = allocate(arguments[i]);
    uploaded.push_back(i);
    // A result that may be in place is, if it has its argument's layout.
    if (operand.alias >= 0 && results[operand.alias].view.shape == arguments[i].shape &&
        results[operand.alias].view.strides == arguments[i].strides)
      outputs[operand.alias].data = inputs[i].data;
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    if (!outputs[i].data)
      outputs[i].data = allocate(results[i].view);

  // Binding compiles the variants that it chooses.
  measureCompiling(compileMilliseconds, [&] { binding.emplace(*executable, inputs, outputs); });
  for (int runs = warm && device.getKind() == KfDeviceCuda ? 2 : 1; runs > 0; --runs) {
    for (size_t i : uploaded)
      device.upload(inputs[i].data, arguments[i].data, getBytes(arguments[i]));
    runMicroseconds = 0;
    measure<std::micro>(runMicroseconds, [&] {
      binding->launch();
      device.synchronize();
    });
  }
  for (size_t i = 0; i < results.size(); ++i)
    device.download(results[i].view.data, outputs[i].data, getBytes(results[i].view));
  return results;
}

} // namespace kernelfuse::tools
