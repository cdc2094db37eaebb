// Binds operands to an executable, and launches the result.

#include "kernelfuse/Runtime/Binding.h"

#include "Arguments.h"
#include "kernelfuse/Runtime/Overlap.h"

#include <algorithm>
#include <cstring>

namespace kernelfuse {

namespace {
/// All that a run needs to stay alive.
struct Run {
  Scratch scratch;
  Memory tables;
  std::vector<Launch> launches;
};
} // namespace

struct Binding::State {
  std::shared_ptr<const Executable> executable;
  /// The arguments, then the results. Scalars point into `scalars`.
  std::vector<Tensor> operands;
  std::vector<int64_t> scalars;
  Selection selection;
  /// The chosen launches, without their values.
  std::vector<Launch> launches;
  ScratchLayout layout;
  /// The binding's own run and its graph, made on the first launch outside a capture.
  std::shared_ptr<Run> run;
  std::unique_ptr<Graph> graph;

  Status chooseLaunches();
  Result<std::shared_ptr<Run>> createRun() const;
};

static Status checkResults(const format::PlanT &plan, std::span<const Tensor> results,
                           std::span<const Shape> shapes) {
  if (results.size() != shapes.size())
    return invalidInput("'", plan.name, "' has ", shapes.size(), " result(s), but got ",
                        results.size(), "; give one tensor for each");
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor &given = results[i];
    ElementType type = plan.results[i]->type;
    if (given.type != type || given.shape != shapes[i])
      return invalidInput("result ", i, " of '", plan.name, "' is ", describe(type, shapes[i]),
                          ", but got ", describe(given.type, given.shape),
                          "; pass a tensor of that type");
    if (given.strides.size() != given.shape.size() || (!given.isEmpty() && !given.data))
      return invalidInput("result ", i, " of '", plan.name,
                          "' is incomplete; give it data, and one stride for each dimension");
  }
  return {};
}

Status Binding::State::chooseLaunches() {
  const format::PlanT &plan = executable->getPlan();
  KERNELFUSE_LET(selected, selectVariants(plan, operands));
  selection = std::move(selected);
  for (const Cohort &cohort : selection.cohorts)
    for (size_t i = 0; i < cohort.grids.size(); ++i) {
      if (cohort.grids[i] == 0)
        continue;
      uint32_t index = cohort.variant->launches[i]->kernel;
      KERNELFUSE_LET(kernel, executable->getKernel(index));
      launches.push_back(
          {kernel, plan.kernels[index].get(), static_cast<uint32_t>(cohort.grids[i]), {}});
    }
  KERNELFUSE_LET(laidOut, layOutScratch(plan, selection));
  layout = std::move(laidOut);
  return {};
}

Result<std::shared_ptr<Run>> Binding::State::createRun() const {
  const format::PlanT &plan = executable->getPlan();
  KERNELFUSE_LET(scratch, allocateScratch(executable->getDevice(), plan, layout));
  std::vector<Launch> filled = launches;
  KERNELFUSE_LET(
      tables, passArguments(executable->getDevice(), plan, selection, operands, scratch, filled));
  return std::make_shared<Run>(Run{std::move(scratch), tables, std::move(filled)});
}

Result<Binding> Binding::create(std::shared_ptr<const Executable> executable,
                                std::span<const Tensor> arguments,
                                std::span<const Tensor> results) {
  const format::PlanT &plan = executable->getPlan();
  KERNELFUSE_LET(shapes, executable->inferResultShapes(arguments));
  KERNELFUSE_TRY(checkResults(plan, results, shapes));

  auto state = std::make_unique<State>();
  state->executable = std::move(executable);
  state->operands.assign(arguments.begin(), arguments.end());
  state->operands.insert(state->operands.end(), results.begin(), results.end());
  state->scalars.resize(arguments.size());
  for (size_t i = 0; i < state->operands.size(); ++i) {
    Tensor &operand = state->operands[i];
    int bytes = getByteSize(operand.type);
    if (i < arguments.size() && plan.arguments[i]->scalar)
      operand.data = std::memcpy(&state->scalars[i], operand.data, bytes);
    else if (reinterpret_cast<uintptr_t>(operand.data) % bytes != 0)
      return invalidInput(describeOperand(plan, i),
                          " starts in the middle of an element; align it to ", bytes, " bytes");
  }
  KERNELFUSE_TRY(checkOverlaps(plan, state->operands));
  KERNELFUSE_TRY(state->chooseLaunches());
  return Binding(std::move(state));
}

Binding::Binding(std::unique_ptr<State> state) : state(std::move(state)) {}
Binding::Binding(Binding &&) noexcept = default;
Binding &Binding::operator=(Binding &&) noexcept = default;
Binding::~Binding() = default;

Status Binding::launch(Stream stream) {
  if (state->launches.empty())
    return {};
  Device &device = state->executable->getDevice();
  KERNELFUSE_LET(capturing, device.isCapturing(stream));
  if (capturing) {
    KERNELFUSE_LET(run, state->createRun());
    return device.capture(stream, run->launches, run);
  }
  if (!state->graph) {
    device.reclaim();
    KERNELFUSE_LET(run, state->createRun());
    KERNELFUSE_LET(graph, device.createGraph(run->launches));
    state->run = run;
    state->graph = std::move(graph);
  }
  return state->graph->launch(stream);
}

std::vector<LaunchSummary> Binding::getLaunches() const {
  std::vector<LaunchSummary> summaries;
  for (const Launch &launch : state->launches) {
    const format::KernelT &kernel = *launch.description;
    int64_t bytes = 0;
    if (!kernel.parameters.empty())
      bytes = kernel.parameters.back().offset() + kernel.parameters.back().size();
    summaries.push_back({kernel.name, kernel.schedule, bytes, launch.grid, kernel.threads});
  }
  return summaries;
}

int64_t Binding::getScratchBytes() const {
  return state->layout.temporaryBytes + state->layout.lastingBytes +
         getTableBytes(state->executable->getPlan(), state->selection);
}

} // namespace kernelfuse
