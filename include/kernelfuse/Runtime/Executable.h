// A plan and its kernels on one device. It may be shared between threads.
#pragma once

#include "kernelfuse/Runtime/Device.h"

#include <functional>
#include <mutex>

namespace kernelfuse {

/// Checks the count, types, ranks and static sizes of `arguments`.
Status checkArguments(const format::PlanT &plan, std::span<const Tensor> arguments);

class Executable {
public:
  /// Gives the image of one of the plan's kernels. It is asked once, on first use.
  using ImageSource = std::function<Result<KernelImage>(uint32_t kernel)>;

  Executable(std::shared_ptr<Device> device, std::shared_ptr<const format::PlanT> plan,
             ImageSource images);

  /// Runs the kernels that an artifact holds.
  static std::shared_ptr<Executable>
  fromArtifact(std::shared_ptr<Device> device, std::shared_ptr<const format::ArtifactT> artifact);

  Device &getDevice() const { return *device; }
  const format::PlanT &getPlan() const { return *plan; }

  /// Checks the arguments, and gives the shape of each result.
  Result<std::vector<Shape>> inferResultShapes(std::span<const Tensor> arguments) const;

  Result<std::shared_ptr<Kernel>> getKernel(uint32_t index) const;

private:
  std::shared_ptr<Device> device;
  std::shared_ptr<const format::PlanT> plan;
  ImageSource images;
  mutable std::mutex loading;
  mutable std::vector<std::shared_ptr<Kernel>> kernels;
};

} // namespace kernelfuse
