// Launches bound operands: through the binding's own graph, or into a caller's capture.

#include "kernelfuse/Runtime/Binding.h"

#include "Parameters.h"
#include "Workspace.h"
#include "kernelfuse/Artifact/Artifact.h"

#include <algorithm>
#include <cstring>

namespace kernelfuse {

struct Binding::State {
  std::shared_ptr<const Executable> executable;
  BoundOperands bound;
  AssertionFlags flags;
  Temporaries temporaries;
  /// Made on the first launch outside a capture. It ends after the workspace, and so is the last
  /// owner of scratch that may still be in use.
  std::unique_ptr<Graph> graph;
  Workspace workspace;
  /// Whether the graph has yet to learn of the operands.
  bool isStale = true;
  /// The launches since look-back state was last known to be cleared.
  int64_t age = 0;

  Result<Run> prepare(Workspace &own) const;
  Status refresh(Stream stream);
  Status launch(Stream stream);
};

Result<Run> Binding::State::prepare(Workspace &own) const {
  Result<Run> run = own.prepare(*executable, bound, temporaries);
  if (run.ok() && flags.memory)
    run->memories.push_back(flags.memory);
  return run;
}

static Result<AssertionFlags> createFlags(const Executable &executable) {
  size_t count = executable.getPlan().results.size() - countCallersResults(executable.getPlan());
  if (count == 0)
    return AssertionFlags();
  Device &device = executable.getDevice();
  KERNELFUSE_LET(memory, device.allocateHost(count));
  std::memset(memory.get(), 0, count);
  AssertionFlags flags{executable.sharePlan(), memory};
  if (device.getCapability() > 0)
    device.assertions.add(flags);
  return flags;
}

Status Binding::State::refresh(Stream stream) {
  Device &device = executable->getDevice();
  if (!graph) {
    KERNELFUSE_LET(created, device.createGraph());
    graph = std::move(created);
  }
  // Another shape may read a slot that this one never writes, whose epoch must not come round.
  if (age >= int64_t{1} << 30) {
    workspace.forgetContents();
    age = 0;
  }
  Result<Run> run = prepare(workspace);
  Status launched = run.ok() ? graph->launch(stream, &*run) : run.getStatus();
  isStale = !launched.ok();
  if (isStale)
    workspace.forgetContents();
  return launched;
}

Result<Binding> Binding::create(std::shared_ptr<const Executable> executable,
                                std::vector<Tensor> arguments, std::vector<Tensor> results) {
  KERNELFUSE_LET(flags, createFlags(*executable));
  flags.place(results);
  KERNELFUSE_LET(bound,
                 BoundOperands::create(*executable, std::move(arguments), std::move(results)));
  return Binding(
      std::make_unique<State>(State{std::move(executable), std::move(bound), std::move(flags)}));
}

Binding::Binding(std::unique_ptr<State> state) : state(std::move(state)) {}
Binding::Binding(Binding &&) noexcept = default;
Binding &Binding::operator=(Binding &&) noexcept = default;
Binding::~Binding() = default;

Status Binding::update(std::vector<Tensor> arguments, std::vector<Tensor> results) {
  state->flags.place(results);
  if (!state->bound.move(*state->executable, arguments, results)) {
    KERNELFUSE_LET(
        bound, BoundOperands::create(*state->executable, std::move(arguments), std::move(results)));
    state->bound = std::move(bound);
  }
  state->isStale = true;
  return {};
}

Status Binding::setTemporaries(Temporaries source) {
  state->temporaries = std::move(source);
  state->isStale = true;
  return state->workspace.dropTemporaries() ? state->graph->finish() : Status();
}

Status Binding::State::launch(Stream stream) {
  if (const Executable::Interpreter &interpret = executable->getInterpreter()) {
    std::span<const Tensor> operands = bound.operands;
    size_t arguments = executable->getPlan().arguments.size();
    return interpret(operands.first(arguments), operands.subspan(arguments));
  }
  if (bound.launches.empty())
    return {};
  Device &device = executable->getDevice();
  KERNELFUSE_LET(capturing, device.isCapturing(stream));
  if (capturing) {
    Workspace own;
    KERNELFUSE_LET(run, prepare(own));
    return device.capture(stream, run);
  }
  ++age;
  if (!isStale) {
    Status replayed = graph->launch(stream, nullptr);
    // A run that has stopped half way leaves its look-back state so.
    if (replayed.getCode() == StatusCode::Interrupted) {
      isStale = true;
      workspace.forgetContents();
    }
    return replayed;
  }
  Status launched = refresh(stream);
  if (launched.getCode() != StatusCode::OutOfMemory)
    return launched;
  // Memory that has been dropped or outgrown may be all that is missing.
  workspace = {};
  if (graph)
    KERNELFUSE_TRY(graph->finish());
  KERNELFUSE_TRY(device.trim());
  return refresh(stream);
}

/// On a GPU, a failed assertion is that of an earlier run.
Status Binding::launch(Stream stream) {
  KERNELFUSE_TRY(state->flags.take());
  KERNELFUSE_TRY(state->launch(stream));
  return state->executable->getDevice().getCapability() > 0 ? Status() : state->flags.take();
}

bool Binding::holds(std::span<const Tensor> arguments, std::span<const Tensor> results) const {
  return state->bound.isLike(state->executable->getPlan(), arguments, results,
                             /*comparesAddresses=*/true);
}

const Executable &Binding::getExecutable() const { return *state->executable; }
std::span<const Launch> Binding::getLaunches() const { return state->bound.launches; }
int64_t Binding::getTemporaryBytes() const { return state->bound.layout.temporaryBytes; }

int64_t Binding::getScratchBytes() const {
  return getTemporaryBytes() + state->bound.layout.lastingBytes +
         getTableBytes(state->executable->getPlan(), state->bound.selection);
}

} // namespace kernelfuse
