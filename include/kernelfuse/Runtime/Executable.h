// A plan and its kernels on one device. It may be shared between threads.
#pragma once

#include "kernelfuse/Runtime/Device.h"

#include <functional>
#include <mutex>

namespace kernelfuse {

/// Of architectures in rising order, the newest whose kernels run on the device.
Result<size_t> chooseArchitecture(std::span<const std::string> architectures, const Device &device,
                                  const format::PlanT &plan);

/// What a plan computes from addresses. All else holds for operands that have only moved.
struct AddressUses {
  explicit AddressUses(const format::PlanT &plan);

  /// In order. A batch's members count as addresses.
  std::vector<uint32_t> nodes;
  /// Those of them that are guards, conditions or sizes.
  std::vector<uint32_t> deciding;
  bool hasBatches = false;
};

class Executable {
public:
  /// Gives the image of one of the plan's kernels. It is asked on first use.
  using ImageSource = std::function<Result<KernelImage>(uint32_t kernel)>;
  /// Computes the results from the arguments, in place of all the plan's dispatches.
  using Interpreter = std::function<Status(std::span<const Tensor>, std::span<const Tensor>)>;

  Executable(std::shared_ptr<Device> device, std::shared_ptr<const format::PlanT> plan,
             ImageSource images, Interpreter interpreter = nullptr);

  /// Runs the kernels that an artifact holds.
  static Result<std::shared_ptr<Executable>>
  fromArtifact(std::shared_ptr<Device> device, std::shared_ptr<const format::ArtifactT> artifact);

  Device &getDevice() const { return *device; }
  const format::PlanT &getPlan() const { return *plan; }
  const std::shared_ptr<const format::PlanT> &sharePlan() const { return plan; }
  const Interpreter &getInterpreter() const { return interpreter; }
  const AddressUses &getAddressUses() const { return addressUses; }

  Result<std::shared_ptr<Kernel>> getKernel(uint32_t index) const;

private:
  std::shared_ptr<Device> device;
  std::shared_ptr<const format::PlanT> plan;
  ImageSource images;
  Interpreter interpreter;
  AddressUses addressUses;
  /// One thread loads at a time. The others can meanwhile take what is loaded already.
  mutable std::mutex loading, listing;
  mutable std::vector<std::shared_ptr<Kernel>> kernels;
};

} // namespace kernelfuse
