// The compiler's driver: from text to a plan at once, and to each kernel when it is needed.

#include "kernelfuse/Compiler/Program.h"

#include "Explain.h"
#include "Kernels.h"
#include "Session.h"
#include "kernelfuse/Artifact/Artifact.h"
#include "kernelfuse/Compiler/Pipeline.h"
#include "kernelfuse/Conversion/PlanToArtifact.h"
#include "kernelfuse/Target/Assembler.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Bitcode/BitcodeWriter.h"

using namespace mlir;

namespace kernelfuse {

struct Program::State {
  File source;
  CompileOptions options;
  /// Guards the session and all the IR in it.
  std::mutex compiling;
  Session session;
  OwningOpRef<ModuleOp> module;
  std::unique_ptr<SymbolTable> symbols;
  ModuleTarget target{};
  std::shared_ptr<const format::PlanT> plan;

  plan::ProgramOp getProgram() { return *module->getOps<plan::ProgramOp>().begin(); }
  Status verifyLinks();
  Result<KernelImage> compileForSimulator(const std::string &kernel);
  Result<KernelImage> compileForGpu(const std::string &kernel, bool needsCubin);
  Result<std::string> emitArtifact();
};

static Result<std::string> emitModule(Session &session, LinkedModule *linked,
                                      const ModuleTarget &target, ArrayRef<File> libraries,
                                      OutputKind kind) {
  std::unique_ptr<Backend> backend = linked ? finishModule(*linked, target, libraries) : nullptr;
  if (!backend)
    return session.takeErrors();
  if (kind == OutputKind::LLVM) {
    std::string text;
    llvm::raw_string_ostream(text) << *linked->module;
    return text;
  }
  std::vector<std::string> kernels;
  for (const llvm::Function &kernel : llvm::make_filter_range(*linked->module, isKernel))
    kernels.push_back(kernel.getName().str());
  KERNELFUSE_LET(ptx, backend->emitPtx());
  if (linked->hasFailed())
    return session.takeErrors();
  if (kind == OutputKind::Ptx)
    return ptx;
  KERNELFUSE_LET(cubin, assemble(ptx, *target.architecture, kernels));
  return std::string(cubin.begin(), cubin.end());
}

/// Kernels are lowered late, but a program that cannot link must not compile. Only an extern, a
/// library or the lack of libdevice can make it fail.
Status Program::State::verifyLinks() {
  auto isExtern = [](func::FuncOp function) { return function.isExternal(); };
  if (options.libraries.empty() && llvm::none_of(module->getOps<func::FuncOp>(), isExtern) &&
      !findLibdevice().empty())
    return {};
  std::unique_ptr<LinkedModule> linked = lowerKernels(*symbols, getRepresentativeKernels(*module));
  return linked && finishModule(*linked, target, options.libraries) ? Status()
                                                                    : session.takeErrors();
}

Result<KernelImage> Program::State::compileForSimulator(const std::string &kernel) {
  std::scoped_lock lock(compiling);
  std::unique_ptr<LinkedModule> linked = lowerKernels(*symbols, kernel);
  if (!linked || !finishModule(*linked, target, options.libraries, MathLibrary::Host))
    return session.takeErrors();
  KernelImage image{kernel, target.architecture->capability, {}, {}, {}};
  llvm::raw_string_ostream stream(image.bitcode);
  llvm::WriteBitcodeToFile(*linked->module, stream);
  return image;
}

Result<KernelImage> Program::State::compileForGpu(const std::string &kernel, bool needsCubin) {
  std::scoped_lock lock(compiling);
  KERNELFUSE_LET(ptx, emitModule(session, lowerKernels(*symbols, kernel).get(), target,
                                 options.libraries, OutputKind::Ptx));
  KernelImage image{kernel, target.architecture->capability, std::move(ptx), {}, {}};
  Result<std::vector<uint8_t>> cubin = assemble(image.ptx, *target.architecture, {&kernel, 1});
  // Where there is a GPU and no toolkit, the driver assembles the PTX.
  if (cubin.ok())
    image.cubin = std::move(*cubin);
  else if (needsCubin || cubin.getStatus().getCode() != StatusCode::Unavailable)
    return cubin.getStatus();
  return image;
}

static std::unique_ptr<format::FileT> store(const File &file) {
  return std::make_unique<format::FileT>(
      format::FileT{{}, file.name, {file.contents.begin(), file.contents.end()}});
}

Result<std::string> Program::State::emitArtifact() {
  format::ArtifactT artifact;
  artifact.architecture = target.architecture->getName();
  artifact.parameter_budget = target.budget;
  artifact.source = store(source);
  for (const File &library : options.libraries)
    artifact.libraries.push_back(store(library));
  for (const auto &kernel : plan->kernels) {
    KERNELFUSE_LET(image, compileForGpu(kernel->name, /*needsCubin=*/true));
    artifact.images.push_back(std::make_unique<format::ImageT>(
        format::ImageT{{}, std::move(image.ptx), std::move(image.cubin)}));
  }
  std::scoped_lock lock(compiling);
  artifact.plan = translatePlan(getProgram());
  return writeArtifact(artifact);
}

Result<Program> Program::compile(const File &source, const CompileOptions &options) {
  KERNELFUSE_TRY(checkOptions(options));
  Program program;
  program.state = std::make_shared<State>();
  State &state = *program.state;
  state.source = source;
  state.options = options;
  KERNELFUSE_LET(module, state.session.read(source, options.entry));
  state.module = std::move(module);

  PassManager passes(&state.session.context);
  passes.enableVerifier(verifiesEachPass());
  const TileOptions &tiles = options.tiles;
  addPlanningPasses(passes, {options.parameterBudget, options.arch},
                    {tiles.threads, tiles.elements, tiles.prefetchBytes, tiles.busyThreads});
  if (succeeded(passes.run(*state.module)))
    state.plan = translatePlan(state.getProgram());
  if (!state.plan)
    return state.session.takeErrors();
  state.target = *ModuleTarget::get(*state.module);
  state.symbols = std::make_unique<SymbolTable>(*state.module);
  KERNELFUSE_TRY(state.verifyLinks());
  return program;
}

std::shared_ptr<const format::PlanT> Program::getPlan() const { return state->plan; }

std::shared_ptr<Executable> Program::load(std::shared_ptr<Device> device) const {
  auto images = [state = state, isGpu = device->getCapability() > 0](uint32_t index) {
    const std::string &kernel = state->plan->kernels[index]->name;
    return isGpu ? state->compileForGpu(kernel, /*needsCubin=*/false)
                 : state->compileForSimulator(kernel);
  };
  return std::make_shared<Executable>(std::move(device), state->plan, std::move(images));
}

Result<std::string> Program::emit(OutputKind kind) const {
  if (kind == OutputKind::Artifact)
    return state->emitArtifact();
  std::vector<std::string> kernels;
  for (const auto &kernel : state->plan->kernels)
    kernels.push_back(kernel->name);
  std::scoped_lock lock(state->compiling);
  return emitModule(state->session, lowerKernels(*state->symbols, kernels).get(), state->target,
                    state->options.libraries, kind);
}

std::string Program::explain() const {
  std::scoped_lock lock(state->compiling);
  return explainPlan(state->getProgram(), *state->symbols);
}

Result<std::string> compileLLVM(const File &source, const CompileOptions &options,
                                OutputKind kind) {
  KERNELFUSE_TRY(checkOptions(options));
  Session session;
  std::unique_ptr<LinkedModule> linked = LinkedModule::read(session.context, source);
  if (linked && llvm::none_of(*linked->module, isKernel))
    return Status(StatusCode::InvalidInput,
                  source.name + ": error: there is no kernel here; define a ptx_kernel function");
  ModuleTarget target{
      *Architecture::find(options.arch.empty() ? defaultArchitecture : options.arch),
      *resolveBudget(options.parameterBudget)};
  KERNELFUSE_LET(output, emitModule(session, linked.get(), target, options.libraries, kind));
  if (kind == OutputKind::Artifact)
    return invalidInput(
        "LLVM IR has no plan, so it cannot become an artifact; use --emit ptx, cubin or llvm");
  return output;
}

Result<std::string> getArchitectureName(const Device &device) {
  if (device.getCapability() == 0)
    return std::string();
  KERNELFUSE_LET(architecture, Architecture::findForGpu(device.getCapability()));
  return architecture->getName();
}

} // namespace kernelfuse
