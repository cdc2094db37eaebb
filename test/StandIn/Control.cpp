// The stand-in driver's state, and what tests do with it.

#include "State.h"
#include "kernelfuse/Artifact/Artifact.h"
#include "kernelfuse/Compiler/Program.h"
#include "kernelfuse/Files/Files.h"
#include "kernelfuse/Simulator/Simulator.h"

namespace kernelfuse::standin {

using Lock = std::scoped_lock<std::recursive_mutex>;

template <typename T>
static T take(Result<T> result) {
  if (!result.ok())
    throw std::runtime_error(result.getStatus().describe());
  return std::move(*result);
}

static void learn(State &state, const Program &program) {
  std::shared_ptr<Executable> executable = take(program.load(state.simulator));
  for (uint32_t i = 0; i < executable->getPlan().kernels.size(); ++i)
    state.kernels[executable->getPlan().kernels[i]->name] = {executable, i};
}

State &getState() {
  static State &state = []() -> State & {
    auto &fresh = *new State;
    fresh.simulator = createSimulator(1);
    if (const char *path = std::getenv("KERNELFUSE_STAND_IN_ARTIFACT"))
      learn(fresh, take(Program::restore(*take(readArtifact(take(readFile(path)).contents, path)),
                                         DeviceKind::Gpu)));
    return fresh;
  }();
  return state;
}

Thread &getThread() {
  thread_local Thread thread;
  return thread;
}

CUresult State::remove(const void *handle) {
  return handles.extract(handle) ? CUDA_SUCCESS : violate("a handle is released that is not alive");
}

CUresult State::violate(const std::string &rule, CUresult result) {
  violations.push_back(rule);
  return result;
}

std::shared_ptr<CUctx_st> State::makeContext(int ordinal) {
  static unsigned long long ids = 0;
  auto context = std::make_shared<CUctx_st>(CUctx_st{ordinal, ++ids});
  context->legacy = std::make_shared<CUstream_st>(CUstream_st{context.get(), true});
  return context;
}

CUcontext State::getPrimary(int ordinal) {
  auto &context = primaries[ordinal].first;
  return (context ? context : context = makeContext(ordinal)).get();
}

void finish(const std::shared_ptr<Work> &work) {
  if (!work)
    return;
  for (const auto &earlier : std::exchange(work->after, {}))
    finish(earlier);
  if (auto action = std::exchange(work->action, nullptr))
    action();
}

void run(const CUgraph_st &graph) {
  State &state = getState();
  Run all;
  for (const KernelNode &node : graph.nodes) {
    if (!state.handles.contains(node.module))
      state.violate("a kernel runs after its module was unloaded");
    all.launches.push_back(node.launch);
  }
  if (Status status = take(state.simulator->createGraph())->launch(nullptr, &all); !status.ok()) {
    state.violate(status.describe());
    state.hasFaulted = true;
  }
}

void configure(const Setup &setup) {
  State &state = getState();
  Lock lock(state.lock);
  state.setup = setup;
  state.calls.clear();
  state.loads.clear();
  state.failedCall.clear();
  state.callCount = 0;
  state.hasFaulted = false;
}

void teach(const std::string &source, const char *tuning) {
  State &state = getState();
  Lock lock(state.lock);
  static auto &programs =
      *new std::map<std::string,
                    std::map<std::string, std::pair<std::shared_ptr<Executable>, uint32_t>>>;
  auto [known, isNew] = programs.try_emplace(source + tuning);
  if (isNew) {
    state.kernels.swap(known->second);
    learn(state, take(Program::compile({"taught.mlir", source}, {.tuning = tuning})));
    state.kernels.swap(known->second);
  }
  for (const auto &[name, kernel] : known->second)
    state.kernels[name] = kernel;
}

template <typename Read>
static auto locked(Read read) {
  Lock lock(getState().lock);
  return read(getState());
}

std::vector<std::string> takeViolations() {
  return locked([](State &state) { return std::exchange(state.violations, {}); });
}
std::vector<std::string> getLoads() {
  return locked([](State &state) { return state.loads; });
}
int64_t getUsedBytes() {
  return locked([](State &state) { return state.usedBytes; });
}
int64_t countCalls(const std::string &name) {
  return locked([&](State &state) { return state.calls[name]; });
}
std::string getFailedCall() {
  return locked([](State &state) { return state.failedCall; });
}

std::vector<std::string> getLiveHandles() {
  return locked([](State &state) {
    std::vector<std::string> kinds;
    kinds.reserve(state.handles.size());
    for (const auto &[address, handle] : state.handles)
      kinds.emplace_back(handle.kind);
    for (const auto &[ordinal, primary] : state.primaries)
      kinds.insert(kinds.end(), primary.second, "primary context");
    return kinds;
  });
}

std::shared_ptr<void> createContext(int ordinal) {
  return locked([&](State &state) { return state.makeContext(ordinal); });
}

void setCurrent(void *context) {
  getThread().contexts.assign(context != nullptr, static_cast<CUcontext>(context));
}

void *getCurrent() { return getThread().contexts.empty() ? nullptr : getThread().contexts.back(); }

std::shared_ptr<void> createStream(void *context, bool isBlocking) {
  return locked([&](State &state) {
    return std::make_shared<CUstream_st>(
        CUstream_st{context ? static_cast<CUcontext>(context) : state.getPrimary(0), isBlocking});
  });
}

void beginCapture(void *stream, Mode mode) {
  locked([&](State &state) {
    static_cast<CUstream>(stream)->capture = {mode, std::this_thread::get_id(),
                                              std::make_shared<CUgraph_st>()};
    state.capturing.insert(static_cast<CUstream>(stream));
  });
}

Captured endCapture(void *stream) {
  return locked([&](State &state) {
    state.capturing.erase(static_cast<CUstream>(stream));
    std::shared_ptr<CUgraph_st> graph =
        std::exchange(static_cast<CUstream>(stream)->capture, {})->graph;
    Captured captured{{}, [graph] { locked([&](State &) { run(*graph); }); }};
    for (const KernelNode &node : graph->nodes)
      captured.edges.emplace_back(node.launch.after.begin(), node.launch.after.end());
    return captured;
  });
}

} // namespace kernelfuse::standin
