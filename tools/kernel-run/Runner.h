// Runs a program on one device, from host tensors to host tensors, and keeps what --report tells.
#pragma once

#include "kernelfuse/Runtime/Tensor.h"
#include "kernelfuse/Support/File.h"
#include "kernelfuse/kernelfuse.hpp"

namespace kernelfuse::tools {

class Runner {
public:
  Runner(KfDeviceKind kind, uint64_t seed)
      : device(KfDeviceOptions{sizeof(KfDeviceOptions), kind, 0, nullptr, seed}) {}

  kf::Program compile(const File &source, KfCompileOptions options);
  /// Before `run`.
  void load(const kf::Program &program);
  /// The arguments must fill their memory. With `warm`, a GPU's time is that of a second replay.
  Result<std::vector<OwnedTensor>> run(const kf::Program &program,
                                       std::span<const Tensor> arguments, bool warm);
  // After a run. The report is JSON.
  std::string getReport();
  std::string explain(const kf::Program &program) const;

private:
  kf::Device device;
  std::vector<Memory> memories;
  std::optional<kf::Executable> executable;
  std::optional<kf::Binding> binding;
  kf::Tensors inputs, outputs;
  double compileMilliseconds = 0, runMicroseconds = 0;
};

} // namespace kernelfuse::tools
