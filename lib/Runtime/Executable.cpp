// Chooses what of an artifact a device runs, and loads kernels on first use.

#include "kernelfuse/Runtime/Executable.h"

#include "kernelfuse/Support/Capability.h"

#include <algorithm>

namespace kernelfuse {

Result<size_t> chooseArchitecture(std::span<const std::string> architectures, const Device &device,
                                  const format::PlanT &plan) {
  int capability = device.getCapability();
  for (size_t i = architectures.size(); i-- > 0;)
    if (capability == 0 || parseCapability(architectures[i]) <= capability)
      return i;
  return makeError(StatusCode::BadArtifact, "'", plan.name, "' is compiled for ",
                   architectures.front(), " and later, but the GPU is sm_", capability,
                   "; compile with --arch sm_", capability);
}

AddressUses::AddressUses(const format::PlanT &plan) {
  using format::Opcode;
  std::vector<bool> follows(plan.nodes.size());
  for (uint32_t i = 0; i < follows.size(); ++i) {
    const format::Node &node = plan.nodes[i];
    Opcode opcode = node.opcode();
    hasBatches |= opcode == Opcode::Member;
    follows[i] = opcode == Opcode::Address || opcode == Opcode::Allocation ||
                 opcode == Opcode::Member ||
                 (opcode > Opcode::Allocation &&
                  (follows[node.a()] || follows[node.b()] || follows[node.c()]));
    if (follows[i])
      nodes.push_back(i);
  }
  auto decides = [&](uint32_t node) {
    if (follows[node])
      deciding.push_back(node);
  };
  for (const auto &check : plan.checks)
    decides(check->condition);
  for (const auto &result : plan.results)
    std::ranges::for_each(result->sizes, decides);
  for (const auto &allocation : plan.allocations)
    decides(allocation->bytes);
  for (const auto &dispatch : plan.dispatches)
    for (const auto &variant : dispatch->variants) {
      decides(variant->guard);
      for (const auto &launch : variant->launches)
        decides(launch->grid);
    }
}

Executable::Executable(std::shared_ptr<Device> device, std::shared_ptr<const format::PlanT> plan,
                       ImageSource images, Interpreter interpreter)
    : device(std::move(device)), plan(std::move(plan)), images(std::move(images)),
      interpreter(std::move(interpreter)), addressUses(*this->plan),
      kernels(this->plan->kernels.size()) {}

Result<std::shared_ptr<Executable>>
Executable::fromArtifact(std::shared_ptr<Device> device,
                         std::shared_ptr<const format::ArtifactT> artifact) {
  std::vector<std::string> architectures;
  for (const auto &target : artifact->targets)
    architectures.push_back(target->architecture);
  KERNELFUSE_LET(chosen,
                 chooseArchitecture(architectures, *device, *artifact->targets.front()->plan));
  const format::TargetT *target = artifact->targets[chosen].get();
  auto images = [target](uint32_t kernel) -> Result<KernelImage> {
    const format::ImageT &image = *target->images[kernel];
    return KernelImage{target->plan->kernels[kernel]->name,
                       parseCapability(target->architecture),
                       image.ptx,
                       image.cubin,
                       {}};
  };
  // The plan keeps the whole artifact.
  return std::make_shared<Executable>(
      std::move(device),
      std::shared_ptr<const format::PlanT>(std::move(artifact), target->plan.get()), images);
}

Result<std::shared_ptr<Kernel>> Executable::getKernel(uint32_t index) const {
  if (std::scoped_lock lock(listing); kernels[index])
    return kernels[index];
  std::scoped_lock lock(loading);
  if (!kernels[index]) {
    KERNELFUSE_LET(image, images(index));
    image.threads = plan->kernels[index]->threads;
    image.clusterBlocks = plan->kernels[index]->cluster_blocks;
    KERNELFUSE_LET(kernel, device->load(image));
    std::scoped_lock adding(listing);
    kernels[index] = kernel;
  }
  return kernels[index];
}

} // namespace kernelfuse
