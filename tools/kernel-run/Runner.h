// Runs a program or an artifact on one device, from host tensors to host tensors.
#pragma once

#include "kernelfuse/Compiler/Program.h"
#include "kernelfuse/Runtime/Binding.h"

namespace kernelfuse::tools {

enum class DeviceKind { Auto, Cuda, Sim, Cpu };

struct Report {
  DeviceKind device = DeviceKind::Cpu;
  std::vector<LaunchSummary> launches;
  int64_t scratchBytes = 0;
  double compileMilliseconds = 0, runMicroseconds = 0;

  std::string toJson() const;
};

class Runner {
public:
  static Result<Runner> create(File source, CompileOptions options, DeviceKind kind, uint64_t seed);

  const format::PlanT &getSignature() const {
    return executable ? executable->getPlan() : *reference->getSignature();
  }
  /// The arguments must fill their memory. With `warm`, a GPU's time is that of a second replay.
  Result<std::vector<OwnedTensor>> run(std::span<const Tensor> arguments, bool warm);

  Report report;

private:
  Status openDevice(DeviceKind kind, uint64_t seed);
  Status compile(const File &source, CompileOptions options);
  Result<std::vector<OwnedTensor>> runOnDevice(std::span<const Tensor> arguments, bool warm);

  std::shared_ptr<Device> device;
  std::shared_ptr<Executable> executable;
  std::optional<ReferenceProgram> reference;
};

} // namespace kernelfuse::tools
