// The C API of embedded programs, which run on host memory and on any device.

#include "Handles.h"
#include "kernelfuse/Artifact/Artifact.h"
#include "kernelfuse/Runtime/Operands.h"

#include <atomic>

using namespace kernelfuse;
using namespace kernelfuse::capi;

namespace {
class Embedded {
public:
  explicit Embedded(std::shared_ptr<const Executable> executable)
      : executable(std::move(executable)), launcher(this->executable) {}

  const format::PlanT &getPlan() const { return executable->getPlan(); }
  /// Takes the words of these operands from the front.
  std::vector<Tensor> read(const int64_t *&words, bool areResults) const;
  Status run(std::vector<Tensor> arguments, std::vector<Tensor> results);

private:
  /// Moves the tensor to the operand's buffer on the GPU, with its strides. Gives the host's bytes.
  Result<Range> stage(size_t operand, Tensor &tensor);

  std::shared_ptr<const Executable> executable;
  Launcher launcher;
  std::mutex running;
  /// For each operand, the largest that it has needed.
  std::map<size_t, std::pair<Memory, size_t>> buffers;
};
} // namespace

std::vector<Tensor> Embedded::read(const int64_t *&words, bool areResults) const {
  const format::PlanT &plan = getPlan();
  std::vector<Tensor> tensors;
  for (const auto &operand : areResults ? plan.results : plan.arguments) {
    size_t rank = operand->shape.size();
    if (operand->assertion) {
      tensors.push_back(AssertionFlags::getPlaceholder());
      continue;
    }
    void *data = operand->scalar && !areResults ? const_cast<int64_t *>(words)
                                                : reinterpret_cast<void *>(*words);
    tensors.push_back({operand->type, data, Shape(words + 1, words + 1 + rank),
                       Shape(words + 1 + rank, words + 1 + 2 * rank)});
    words += 1 + 2 * rank;
  }
  return tensors;
}

Result<Range> Embedded::stage(size_t operand, Tensor &tensor) {
  KERNELFUSE_TRY(checkData(getPlan(), operand, tensor));
  Range range = tensor.getRange();
  auto &[memory, bytes] = buffers[operand];
  if (range.end - range.begin > bytes) {
    KERNELFUSE_LET(larger, executable->getDevice().allocate(range.end - range.begin));
    std::tie(memory, bytes) = std::pair(larger, range.end - range.begin);
  }
  if (!tensor.isEmpty())
    tensor.data = static_cast<char *>(memory.get()) +
                  (reinterpret_cast<uintptr_t>(tensor.data) - range.begin);
  return range;
}

Status Embedded::run(std::vector<Tensor> arguments, std::vector<Tensor> results) {
  std::scoped_lock lock(running);
  Device &device = executable->getDevice();
  if (device.getCapability() == 0)
    return launcher.launch(std::move(arguments), std::move(results), nullptr, nullptr);
  const format::PlanT &plan = getPlan();
  KERNELFUSE_LET(shapes, inferResultShapes(plan, arguments));
  KERNELFUSE_TRY(checkResults(plan, results, shapes));
  for (size_t i = 0; i < arguments.size(); ++i)
    if (!plan.arguments[i]->scalar && !arguments[i].isEmpty()) {
      KERNELFUSE_LET(range, stage(i, arguments[i]));
      KERNELFUSE_TRY(device.upload(buffers[i].first.get(), reinterpret_cast<void *>(range.begin),
                                   range.end - range.begin));
    }
  std::vector<std::pair<size_t, Range>> written;
  for (size_t i = 0; i < countCallersResults(plan); ++i) {
    if (results[i].isEmpty())
      continue;
    size_t operand = arguments.size() + i;
    KERNELFUSE_LET(range, stage(operand, results[i]));
    // The copy back would overwrite what lies between its elements.
    if (std::cmp_not_equal(range.end - range.begin,
                           *countElements(shapes[i]) * getByteSize(results[i].type)))
      return invalidInput(describeOperand(plan, operand), " has gaps; give it packed strides");
    written.emplace_back(operand, range);
  }
  KERNELFUSE_TRY(launcher.launch(std::move(arguments), std::move(results), nullptr, nullptr));
  KERNELFUSE_TRY(device.synchronize(nullptr));
  KERNELFUSE_TRY(device.assertions.take());
  for (auto [operand, range] : written)
    KERNELFUSE_TRY(device.download(reinterpret_cast<void *>(range.begin),
                                   buffers[operand].first.get(), range.end - range.begin));
  return {};
}

static Result<Embedded *> open(const char *function, KfEmbedded *embedded) {
  KERNELFUSE_REQUIRE(embedded);
  std::atomic_ref state(embedded->state);
  void *known = state.load();
  if (known)
    return static_cast<Embedded *>(known);
  KfDeviceOptions options{sizeof options};
  std::memcpy(&options.kind, &embedded->device, sizeof options.kind);
  KERNELFUSE_LET(device, openDevice(options));
  KERNELFUSE_LET(file, copyFile(function, &embedded->artifact));
  KERNELFUSE_LET(program, loadArtifact(file));
  KERNELFUSE_LET(executable, loadOnDevice(program, device));
  auto fresh = std::make_unique<Embedded>(executable);
  return state.compare_exchange_strong(known, fresh.get()) ? fresh.release()
                                                           : static_cast<Embedded *>(known);
}

KfStatus kfEmbeddedInferResults(KfEmbedded *embedded, int64_t *words, KfDiagnostics **diagnostics) {
  return guard(__func__, diagnostics, [&](const char *function) -> Status {
    KERNELFUSE_REQUIRE(words);
    KERNELFUSE_LET(own, open(function, embedded));
    const int64_t *rest = words;
    KERNELFUSE_LET(shapes,
                   inferResultShapes(own->getPlan(), own->read(rest, /*areResults=*/false)));
    int64_t *next = words + (rest - words);
    for (const Shape &shape : std::span(shapes).first(countCallersResults(own->getPlan())))
      next = std::ranges::copy(getPackedStrides(shape), std::ranges::copy(shape, next + 1).out).out;
    return {};
  });
}

KfStatus kfEmbeddedRun(KfEmbedded *embedded, const int64_t *words, KfDiagnostics **diagnostics) {
  return guard(__func__, diagnostics, [&](const char *function) -> Status {
    KERNELFUSE_REQUIRE(words);
    KERNELFUSE_LET(own, open(function, embedded));
    std::vector<Tensor> arguments = own->read(words, /*areResults=*/false);
    return own->run(std::move(arguments), own->read(words, /*areResults=*/true));
  });
}

void kfEmbeddedClose(KfEmbedded *embedded) {
  if (embedded)
    delete static_cast<Embedded *>(std::exchange(embedded->state, nullptr));
}
