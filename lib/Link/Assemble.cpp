// Takes a linked module to PTX, which is checked once more, and from there to a cubin.

#include "Reconcile.h"
#include "State.h"
#include "kernelfuse/Target/Assembler.h"
#include "kernelfuse/Target/Reconverge.h"

using namespace mlir;

namespace kernelfuse::link {

FailureOr<std::string> LinkedModule::emitPtx() {
  // A library's function may be recursive, or call one that is.
  if (!state->isForeign && (!state->libraries.empty() || state->needsNatives))
    llvm::for_each(llvm::make_filter_range(*state->program.module, isKernel), reconvergeAfterCalls);
  Result<std::string> ptx = std::string();
  if (!state->guard([&] { ptx = state->backend->emitPtx(); }))
    return failure();
  if (!ptx.ok())
    state->report(ptx.getStatus());
  if (state->hasFailed)
    return failure();
  state->inputs = {{"generated PTX", *ptx}};
  if (!state->isForeign && !state->needsNatives && !StringRef(*ptx).contains(".extern"))
    return *ptx;

  // The back end can add calls of its own, so what it wrote is checked again.
  NativeCode emitted = readPtx(state->inputs.front());
  for (Symbol &symbol : emitted.unit.symbols)
    symbol.isRoot |= symbol.isDefined;
  Graph graph(state->withNatives({&emitted.unit}));
  UndefinedReporter reporter = state->createReporter();
  state->report(graph.getConflicts());
  for (const Graph::Edge &edge : llvm::make_second_range(graph.getUndefined()))
    state->report(reporter.describe(graph, edge));
  if (state->hasFailed)
    return failure();

  std::vector<const NativeCode *> codes;
  if (!state->isPtx || !emitted.unit.symbols.empty())
    codes.push_back(&emitted);
  if (state->needsNatives)
    for (const NativeCode &native : state->natives)
      codes.push_back(&native);
  Reconciled reconciled = reconcile(codes, graph);
  state->report(reconciled.problems);
  if (state->hasFailed)
    return failure();
  state->inputs = std::move(reconciled.inputs);
  state->isWholeFile = state->isForeign && codes.size() == 1;
  return state->inputs[state->isPtx && codes.front() == &emitted].contents;
}

/// nvJitLink compiles a function apart from its callers, so it must be told what they can spare.
static int getRegisterLimit(const llvm::Module &module) {
  bool hasCalls = llvm::any_of(module, [](const llvm::Function &function) {
    return !function.isDeclaration() && !isKernel(function);
  });
  return hasCalls ? leastRegisters : 0;
}

Result<std::vector<uint8_t>> LinkedModule::assemble() const {
  const State &s = *state;
  if (s.isWholeFile) {
    Result<std::vector<uint8_t>> cubin =
        assembleWithPtxas(s.inputs.front(), s.destination.assemblerTarget);
    if (cubin.getStatus().getCode() != StatusCode::Unavailable)
      return cubin;
  }
  std::vector<std::string> kernels;
  for (const Symbol &symbol : state->getProgram().symbols)
    if (symbol.isDefined && symbol.kind == Symbol::Kind::Kernel)
      kernels.push_back(symbol.name);
  bool limitsRegisters = !s.isForeign && !s.needsNatives && !s.libraries.empty();
  return kernelfuse::assemble(s.inputs, s.destination.assemblerTarget, kernels,
                              limitsRegisters ? getRegisterLimit(*s.program.module) : 0);
}

} // namespace kernelfuse::link
