// Checks arguments against a plan, infers result shapes, and loads kernels on first use.

#include "kernelfuse/Runtime/Executable.h"

#include "Evaluate.h"
#include "kernelfuse/Artifact/Artifact.h"

#include <algorithm>

namespace kernelfuse {

Status checkArguments(const format::PlanT &plan, std::span<const Tensor> arguments) {
  if (arguments.size() != plan.arguments.size())
    return invalidInput("'", plan.name, "' takes ", plan.arguments.size(), " argument(s), but got ",
                        arguments.size(), "; give one value for each");
  for (size_t i = 0; i < arguments.size(); ++i) {
    const format::OperandT &wanted = *plan.arguments[i];
    const Tensor &given = arguments[i];
    auto fits = [](int64_t want, int64_t size) { return size >= 0 && (want < 0 || want == size); };
    if (given.type != wanted.type || !std::ranges::equal(wanted.shape, given.shape, fits))
      return invalidInput("argument ", i, " of '", plan.name, "' is ",
                          describe(given.type, given.shape), ", but the program takes ",
                          describe(wanted.type, wanted.shape), "; pass a value of that type");
    KERNELFUSE_LET(count, countElements(given.shape));
    if (given.strides.size() != given.shape.size() || (count > 0 && !given.data))
      return invalidInput("argument ", i, " of '", plan.name,
                          "' is incomplete; give it data, and one stride for each dimension");
  }
  return {};
}

static Status explainFailure(const format::CheckT &check, std::span<const int64_t> values) {
  std::string text = check.message;
  for (uint32_t node : check.values)
    if (size_t at = text.find("{}"); at != std::string::npos)
      text.replace(at, 2, std::to_string(values[node]));
  return {StatusCode::InvalidInput,
          (check.place.empty() ? "" : check.place + ": ") + "error: " + text};
}

Executable::Executable(std::shared_ptr<Device> device, std::shared_ptr<const format::PlanT> plan,
                       ImageSource images)
    : device(std::move(device)), plan(std::move(plan)), images(std::move(images)),
      kernels(this->plan->kernels.size()) {}

std::shared_ptr<Executable>
Executable::fromArtifact(std::shared_ptr<Device> device,
                         std::shared_ptr<const format::ArtifactT> artifact) {
  std::shared_ptr<const format::PlanT> plan(artifact, artifact->plan.get());
  auto images = [artifact = std::move(artifact)](uint32_t kernel) -> Result<KernelImage> {
    const format::ImageT &image = *artifact->images[kernel];
    return KernelImage{artifact->plan->kernels[kernel]->name,
                       getCapability(*artifact),
                       image.ptx,
                       image.cubin,
                       {}};
  };
  return std::make_shared<Executable>(std::move(device), std::move(plan), std::move(images));
}

Result<std::vector<Shape>> Executable::inferResultShapes(std::span<const Tensor> arguments) const {
  KERNELFUSE_TRY(checkArguments(*plan, arguments));
  std::vector<int64_t> values = evaluate(*plan, arguments);
  for (const auto &check : plan->checks)
    if (values[check->condition] == 0)
      return explainFailure(*check, values);
  std::vector<Shape> shapes;
  for (const auto &result : plan->results) {
    Shape &shape = shapes.emplace_back();
    for (uint32_t node : result->sizes)
      shape.push_back(values[node]);
    KERNELFUSE_TRY(countElements(shape).getStatus());
  }
  return shapes;
}

Result<std::shared_ptr<Kernel>> Executable::getKernel(uint32_t index) const {
  std::scoped_lock lock(loading);
  if (!kernels[index]) {
    KERNELFUSE_LET(image, images(index));
    KERNELFUSE_LET(kernel, device->load(image));
    kernels[index] = kernel;
  }
  return kernels[index];
}

} // namespace kernelfuse
