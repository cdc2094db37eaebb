// Checks arguments against a plan, infers result shapes, and loads kernels on first use.

#include "kernelfuse/Runtime/Executable.h"

#include "Evaluate.h"
#include "kernelfuse/Support/Capability.h"

#include <algorithm>

namespace kernelfuse {

Status checkArgumentCount(const format::PlanT &plan, size_t count) {
  if (count != plan.arguments.size())
    return invalidInput("'", plan.name, "' takes ", plan.arguments.size(), " argument(s), but got ",
                        count, "; give one value for each");
  return {};
}

static Status checkArguments(const format::PlanT &plan, std::span<const Tensor> arguments) {
  KERNELFUSE_TRY(checkArgumentCount(plan, arguments.size()));
  for (size_t i = 0; i < arguments.size(); ++i) {
    const format::OperandT &wanted = *plan.arguments[i];
    const Tensor &given = arguments[i];
    auto fits = [](int64_t want, int64_t size) { return size >= 0 && (want < 0 || want == size); };
    if (given.type != wanted.type || !std::ranges::equal(wanted.shape, given.shape, fits))
      return invalidInput("argument ", i, " of '", plan.name, "' is ",
                          describe(given.type, given.shape), ", but the program takes ",
                          describe(wanted.type, wanted.shape), "; pass a value of that type");
    KERNELFUSE_TRY(countElements(given.shape).getStatus());
    if (given.strides.size() != given.shape.size() || (wanted.scalar && !given.data))
      return invalidInput("argument ", i, " of '", plan.name,
                          "' is incomplete; give it data, and one stride for each dimension");
  }
  return {};
}

Status checkResultCount(const format::PlanT &plan, size_t count) {
  if (count != plan.results.size())
    return invalidInput("'", plan.name, "' has ", plan.results.size(), " result(s), but got ",
                        count, "; give one tensor for each");
  return {};
}

static Status explainFailure(const format::CheckT &check, std::span<const int64_t> values) {
  std::string text = check.message;
  for (uint32_t node : check.values)
    if (size_t at = text.find("{}"); at != std::string::npos)
      text.replace(at, 2, std::to_string(values[node]));
  return invalidInputAt({check.file, check.line, check.column}, text);
}

Result<std::vector<Shape>> inferResultShapes(const format::PlanT &plan,
                                             std::span<const Tensor> arguments) {
  KERNELFUSE_TRY(checkArguments(plan, arguments));
  std::vector<int64_t> values = evaluate(plan, arguments);
  for (const auto &check : plan.checks)
    if (values[check->condition] == 0)
      return explainFailure(*check, values);
  std::vector<Shape> shapes;
  for (const auto &result : plan.results) {
    Shape &shape = shapes.emplace_back();
    for (uint32_t node : result->sizes)
      shape.push_back(values[node]);
    KERNELFUSE_TRY(countElements(shape).getStatus());
  }
  return shapes;
}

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

Executable::Executable(std::shared_ptr<Device> device, std::shared_ptr<const format::PlanT> plan,
                       ImageSource images, Interpreter interpreter)
    : device(std::move(device)), plan(std::move(plan)), images(std::move(images)),
      interpreter(std::move(interpreter)), kernels(this->plan->kernels.size()) {}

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
    KERNELFUSE_LET(kernel, device->load(image));
    std::scoped_lock adding(listing);
    kernels[index] = kernel;
  }
  return kernels[index];
}

} // namespace kernelfuse
