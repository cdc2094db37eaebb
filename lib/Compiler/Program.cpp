// A program for one or more architectures, on its way to a device or into an artifact.

#include "kernelfuse/Compiler/Program.h"

#include "Compilation.h"
#include "Derivation.h"
#include "Options.h"
#include "Stages.h"
#include "Unplanned.h"
#include "kernelfuse/Artifact/Artifact.h"
#include "kernelfuse/Runtime/Operands.h"
#include "kernelfuse/Target/Architecture.h"
#include "kernelfuse/Target/InstructionSet.h"

namespace kernelfuse {

/// Each form of the program is made when it is first needed.
struct Program::State {
  const File source;
  const CompileOptions options;
  std::mutex making;
  Compilations compilations;
  std::shared_ptr<Compilation> forCpu;
  std::shared_ptr<Unplanned> unplanned;
  /// What an explanation starts with.
  std::string preface;
  /// Whether the source is a plan that was made for a GPU.
  bool needsGpuKernels = false;

  /// It needs the lock.
  Status makeUnplanned() {
    if (unplanned)
      return {};
    CompileOptions trusting = options;
    trusting.verifiesCombiners = false;
    KERNELFUSE_LET(made, Unplanned::create(source, trusting));
    unplanned = made;
    return {};
  }
};

static Result<std::string> printSource(const File &source, const std::string &entry) {
  Session session;
  KERNELFUSE_LET(module, session.read(source, entry));
  std::string text;
  llvm::raw_string_ostream stream(text);
  auto flags = mlir::OpPrintingFlags().enableDebugInfo().useLocalScope();
  if (!(*module)->getAttrs().empty())
    module->print(stream, flags);
  else
    llvm::interleave(module->getOps(), stream, [&](auto &op) { op.print(stream, flags); }, "\n");
  return text + "\n";
}

static std::shared_ptr<const format::PlanT> getPlanOf(const Compilation &compilation) {
  return {compilation.target, compilation.target->plan.get()};
}

Result<Program::Compilations> Program::getCompilations() const {
  std::scoped_lock lock(state->making);
  if (state->compilations.empty()) {
    CompileOptions options = state->options;
    KERNELFUSE_LET(architectures, parseArchitectures(options));
    Compilations all;
    for (const std::string &architecture : architectures) {
      options.arch = architecture;
      KERNELFUSE_LET(compilation, Compilation::create(state->source, options));
      all.push_back(compilation);
    }
    state->compilations = std::move(all);
  }
  return state->compilations;
}

Result<std::shared_ptr<Compilation>> Program::getCpuCompilation() const {
  std::scoped_lock lock(state->making);
  if (!state->forCpu) {
    KERNELFUSE_LET(set, InstructionSet::findOnHost());
    CompileOptions options = state->options;
    options.arch.clear();
    options.parameterBudget = maxParameterBytes;
    KERNELFUSE_LET(compilation, Compilation::create(state->source, options, set));
    state->forCpu = compilation;
  }
  return state->forCpu;
}

Result<Program::Compilations> Program::getCompilations(OutputKind kind) const {
  if (state->options.firstDevice != DeviceKind::Cpu ||
      (kind != OutputKind::Explanation && kind != OutputKind::Times))
    return getCompilations();
  KERNELFUSE_LET(compilation, getCpuCompilation());
  return Compilations{compilation};
}

Result<Program> Program::compile(const File &source, CompileOptions options) {
  KERNELFUSE_TRY(parseArchitectures(options).getStatus());
  KERNELFUSE_TRY(resolveBudget(options.parameterBudget).getStatus());
  if (bool isGradient = options.gradient != Gradient::None;
      isGradient || !options.mappedArguments.empty()) {
    KERNELFUSE_LET(derived, (isGradient ? deriveGradient : deriveMapped)(source, options));
    if (!isGradient)
      options.mappedArguments.clear();
    options.gradient = Gradient::None;
    options.entry.clear();
    KERNELFUSE_LET(program, compile(derived.source, std::move(options)));
    program.state->preface = derived.explanation;
    return program;
  }
  bool needsGpuKernels =
      options.firstDevice != DeviceKind::Reference && isPlanForGpu(source, options.entry);
  if (needsGpuKernels)
    options.firstDevice = DeviceKind::Gpu;
  Program program;
  program.state = std::make_shared<State>(source, std::move(options));
  State &state = *program.state;
  state.needsGpuKernels = needsGpuKernels;
  if (state.options.firstDevice == DeviceKind::Reference) {
    KERNELFUSE_TRY(parseTuning(state.options).getStatus());
    KERNELFUSE_LET(unplanned, Unplanned::create(source, state.options));
    state.unplanned = unplanned;
    program.signature = unplanned->description;
    return program;
  }
  KERNELFUSE_LET(compilations, program.getCompilations(OutputKind::Explanation));
  program.signature = getPlanOf(*compilations.front());
  return program;
}

Result<Program> Program::restore(const format::ArtifactT &artifact, DeviceKind device) {
  const format::TargetT &target = *artifact.targets.back();
  if (!artifact.source)
    return makeError(
        StatusCode::BadArtifact, "the artifact of '", target.plan->name,
        "' is stripped, so it runs on the device cuda alone; compile it again without --strip");
  auto unpack = [](const format::FileT &file) {
    return File{file.name, {file.contents.begin(), file.contents.end()}};
  };
  CompileOptions options{.entry = target.plan->name,
                         .arch = target.architecture,
                         .parameterBudget = target.parameter_budget,
                         .tuning = artifact.tuning,
                         .firstDevice = device,
                         .verifiesCombiners = false};
  for (const auto &library : artifact.libraries)
    options.libraries.push_back(unpack(*library));
  return compile(unpack(*artifact.source), std::move(options));
}

bool Program::needsGpuKernels() const { return state->needsGpuKernels; }

Result<std::shared_ptr<Executable>> Program::load(std::shared_ptr<Device> device) const {
  KERNELFUSE_LET(compilations, getCompilations());
  auto architectures = llvm::map_to_vector(
      compilations, [](const auto &each) { return each->target->architecture; });
  KERNELFUSE_LET(chosen, chooseArchitecture(architectures, *device, *getPlan()));
  auto images = [compilation = compilations[chosen],
                 isGpu = device->getCapability() > 0](uint32_t kernel) {
    return isGpu ? compilation->compileForGpu(kernel, /*needsCubin=*/false)
                 : compilation->compileForSimulator(kernel);
  };
  return std::make_shared<Executable>(std::move(device), getPlanOf(*compilations[chosen]),
                                      std::move(images));
}

Result<std::shared_ptr<Executable>> Program::loadOnCpu(std::shared_ptr<Device> cpu) const {
  KERNELFUSE_LET(compilation, getCpuCompilation());
  return std::make_shared<Executable>(
      std::move(cpu), getPlanOf(*compilation),
      [own = compilation](uint32_t kernel) { return own->compileForCpu(kernel); });
}

Result<std::shared_ptr<Executable>> Program::loadReference(std::shared_ptr<Device> host) const {
  std::scoped_lock lock(state->making);
  KERNELFUSE_TRY(state->makeUnplanned());
  KERNELFUSE_LET(interpreter, state->unplanned->getInterpreter(state->options.libraries));
  return std::make_shared<Executable>(
      std::move(host), state->unplanned->description, nullptr,
      [owner = state->unplanned, interpreter = interpreter](auto arguments, auto results) {
        return interpreter->run(arguments, results);
      });
}

Result<std::string> Program::emitArtifact(bool strips) const {
  KERNELFUSE_LET(compilations, getCompilations());
  format::ArtifactT artifact;
  for (const auto &compilation : compilations) {
    // A copy, by way of its bytes.
    format::TargetT &target =
        *artifact.targets.emplace_back(readPart(writePart(*compilation->target)));
    KERNELFUSE_LET(images, compilation->compileAll());
    for (KernelImage &image : images)
      target.images.push_back(std::make_unique<format::ImageT>(
          format::ImageT{{}, std::move(image.ptx), std::move(image.binary)}));
  }
  if (!strips) {
    auto pack = [](const File &file) {
      return std::make_unique<format::FileT>(
          format::FileT{{}, file.name, {file.contents.begin(), file.contents.end()}});
    };
    const Compilation &first = *compilations.front();
    artifact.source = pack(first.source);
    artifact.tuning = first.options.tuning;
    for (const File &library : first.options.libraries)
      artifact.libraries.push_back(pack(library));
  }
  return writeArtifact(artifact);
}

Result<std::string> Program::emit(OutputKind kind) const {
  if (kind == OutputKind::Artifact || kind == OutputKind::StrippedArtifact)
    return emitArtifact(kind == OutputKind::StrippedArtifact);
  if (kind == OutputKind::Source)
    return printSource(state->source, state->options.entry);
  if (kind == OutputKind::Signature) {
    std::scoped_lock lock(state->making);
    KERNELFUSE_TRY(state->makeUnplanned());
    return state->unplanned->writeSignature(state->source, state->options.entry);
  }
  KERNELFUSE_LET(compilations, getCompilations(kind));
  if (kind == OutputKind::Times) {
    StageTimes all;
    for (const auto &compilation : compilations)
      all += compilation->getTimes();
    return all.toJson();
  }
  if (kind != OutputKind::Explanation && compilations.size() > 1)
    return invalidInput("only an artifact holds several architectures; give --arch one of them");
  std::string output = kind == OutputKind::Explanation ? state->preface : "";
  for (const auto &compilation : compilations) {
    KERNELFUSE_LET(part, compilation->emit(kind));
    output +=
        compilations.size() > 1 ? "For " + compilation->target->architecture + ": " + part : part;
  }
  return output;
}

Result<std::string> Program::emitChosen(OutputKind kind, std::span<const Tensor> arguments,
                                        std::span<const Tensor> results) const {
  KERNELFUSE_LET(compilations, getCompilations(kind));
  if (!llvm::is_contained(
          {OutputKind::Ptx, OutputKind::Cubin, OutputKind::LLVM, OutputKind::Explanation}, kind) ||
      compilations.size() > 1)
    return invalidInput("chosen kernels are PTX, a cubin, LLVM IR or an explanation, for one "
                        "architecture; ask for one of those");
  KERNELFUSE_LET(launches,
                 findChosenLaunches(*getPlanOf(*compilations.front()), arguments, results));
  return compilations.front()->emit(kind, launches);
}

Status Program::prepare(std::span<const Tensor> arguments, std::span<const Tensor> results) const {
  KERNELFUSE_LET(compilations, getCompilations());
  for (const auto &compilation : compilations) {
    KERNELFUSE_LET(launches, findChosenLaunches(*getPlanOf(*compilation), arguments, results));
    for (const ChosenLaunch &launch : launches)
      KERNELFUSE_TRY(compilation->compileForGpu(launch.kernel, /*needsCubin=*/false).getStatus());
  }
  return {};
}

Result<std::string> getArchitectureName(const Device &device) {
  if (device.getCapability() == 0)
    return std::string();
  return Architecture::getForGpu(device.getCapability()).getName();
}

} // namespace kernelfuse
