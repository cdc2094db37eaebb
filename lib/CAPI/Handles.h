// What the handles of the C API hold.
#pragma once

#include "Boundary.h"
#include "kernelfuse/Runtime/Launcher.h"

#include <map>

namespace kernelfuse {
class Program;
} // namespace kernelfuse

struct KfDevice {
  KfDeviceKind kind;
  std::shared_ptr<kernelfuse::Device> device;

  struct Allocations {
    std::mutex changing;
    std::map<void *, kernelfuse::Memory> memories;
  };
  std::unique_ptr<Allocations> allocations = std::make_unique<Allocations>();
};

/// It has either an artifact or a compiled program.
struct KfProgram {
  explicit KfProgram(std::shared_ptr<const kernelfuse::format::PlanT> plan);

  std::shared_ptr<const kernelfuse::format::PlanT> plan;
  std::vector<KfOperand> arguments, results;
  std::shared_ptr<const kernelfuse::format::ArtifactT> artifact;
  std::shared_ptr<const kernelfuse::Program> compiled;
};

struct KfExecutable {
  std::shared_ptr<const kernelfuse::Executable> executable;
  std::unique_ptr<kernelfuse::Launcher> launcher =
      std::make_unique<kernelfuse::Launcher>(executable);
};

struct KfBinding {
  kernelfuse::Binding binding;
  KfLaunch lastAsked{};
};

namespace kernelfuse::capi {

Result<KfDevice> openDevice(const KfDeviceOptions &given);
DLDevice getPlace(const Device &device);
Result<KfProgram> loadArtifact(const File &file);
Result<std::shared_ptr<Executable>> loadOnDevice(const KfProgram &program, const KfDevice &device);

/// With a device, they must be in its memory.
Result<std::vector<Tensor>> readOperands(const char *function, const format::PlanT &plan,
                                         const Device *device, const DLTensor *tensors,
                                         size_t count, bool areResults);

// What needs the compiler. Compiler.cpp defines these for libkernelfuse, and NoCompiler.cpp for
// libkernelfuse-runtime.

/// The CPU, the simulator, or the reference's device.
Result<std::shared_ptr<Device>> openHostDevice(KfDeviceKind kind, uint64_t seed);
/// All but an artifact on a GPU.
Result<std::shared_ptr<Executable>> loadWithCompiler(const KfProgram &program,
                                                     const KfDevice &device);

} // namespace kernelfuse::capi
