// The compiler's driver: from text to a plan at once, and to each kernel when it is needed.

#include "kernelfuse/Compiler/Program.h"

#include "Explain.h"
#include "Kernels.h"
#include "Session.h"
#include "kernelfuse/Artifact/Artifact.h"
#include "kernelfuse/Compiler/Pipeline.h"
#include "kernelfuse/Conversion/PlanToArtifact.h"
#include "kernelfuse/Dialect/Kernel/IR/ModuleTarget.h"
#include "kernelfuse/Host/HostJit.h"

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
  link::Destination getDestination() const {
    return {.architecture = target.architecture, .budget = target.budget};
  }
  Status verifyLinks();
  Result<KernelImage> compileForSimulator(const std::string &kernel);
  Result<KernelImage> compileForGpu(const std::string &kernel, bool needsCubin);
  Result<std::string> emitArtifact();
};

/// Kernels are lowered late, but a program that cannot link must not compile. Only an extern, a
/// library or the lack of libdevice can make it fail.
Status Program::State::verifyLinks() {
  auto isExtern = [](func::FuncOp function) { return function.isExternal(); };
  if (options.libraries.empty() && llvm::none_of(module->getOps<func::FuncOp>(), isExtern) &&
      !link::findLibdevice().empty())
    return {};
  return emitKernels(session, lowerKernels(*symbols, getRepresentativeKernels(*module)).get(),
                     options.libraries, getDestination(), OutputKind::Ptx)
      .getStatus();
}

Result<KernelImage> Program::State::compileForSimulator(const std::string &kernel) {
  std::scoped_lock lock(compiling);
  std::unique_ptr<link::LinkedModule> linked = lowerKernels(*symbols, kernel);
  link::Destination destination = getDestination();
  destination.findOnHost = findHostMath;
  if (!linked || failed(linked->link(options.libraries, destination)))
    return session.takeErrors();
  KernelImage image{kernel, target.architecture->capability, {}, {}, {}};
  llvm::raw_string_ostream stream(image.bitcode);
  llvm::WriteBitcodeToFile(linked->getModule(), stream);
  return image;
}

Result<KernelImage> Program::State::compileForGpu(const std::string &kernel, bool needsCubin) {
  std::scoped_lock lock(compiling);
  std::unique_ptr<link::LinkedModule> linked = lowerKernels(*symbols, kernel);
  if (!linked || failed(linked->link(options.libraries, getDestination())))
    return session.takeErrors();
  FailureOr<std::string> ptx = linked->emitPtx();
  if (failed(ptx))
    return session.takeErrors();
  KernelImage image{
      kernel, target.architecture->capability, linked->isSelfContained() ? *ptx : "", {}, {}};
  Result<std::vector<uint8_t>> cubin = linked->assemble();
  // Where there is a GPU and no toolkit, the driver assembles the PTX.
  if (cubin.ok())
    image.cubin = std::move(*cubin);
  else if (needsCubin || image.ptx.empty() ||
           cubin.getStatus().getCode() != StatusCode::Unavailable)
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
  TileOptions tiles = options.tiles;
  // A function that is not inlined may take all the registers that a thread can have.
  if (llvm::any_of(options.libraries, link::isNative))
    tiles.threads = std::min(tiles.threads > 0 ? tiles.threads : threadsAtMostRegisters,
                             threadsAtMostRegisters);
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
  return emitKernels(state->session, lowerKernels(*state->symbols, kernels).get(),
                     state->options.libraries, state->getDestination(), kind);
}

std::string Program::explain() const {
  std::scoped_lock lock(state->compiling);
  return explainPlan(state->getProgram(), *state->symbols);
}

Result<std::string> getArchitectureName(const Device &device) {
  if (device.getCapability() == 0)
    return std::string();
  KERNELFUSE_LET(architecture, Architecture::findForGpu(device.getCapability()));
  return architecture->getName();
}

} // namespace kernelfuse
