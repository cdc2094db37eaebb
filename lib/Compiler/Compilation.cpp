// One program for one architecture: its plan at once, and each kernel when it is needed.

#include "Compilation.h"

#include "CacheKey.h"
#include "Explain.h"
#include "Kernels.h"
#include "Options.h"
#include "Stages.h"
#include "kernelfuse/Artifact/Artifact.h"
#include "kernelfuse/Artifact/Soundness.h"
#include "kernelfuse/Compiler/Pipeline.h"
#include "kernelfuse/Conversion/PlanToArtifact.h"
#include "kernelfuse/Dialect/Kernel/IR/ModuleTarget.h"
#include "kernelfuse/Host/HostJit.h"
#include "kernelfuse/Support/Capability.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/Support/ThreadPool.h"

using namespace mlir;

namespace kernelfuse {

struct Compilation::Planned {
  Session session;
  OwningOpRef<ModuleOp> module;
  std::unique_ptr<SymbolTable> symbols;
  link::Destination destination{};

  plan::ProgramOp getProgram() { return *module->getOps<plan::ProgramOp>().begin(); }
  Result<std::string> emit(ArrayRef<std::string> kernels, ArrayRef<File> libraries,
                           OutputKind kind) {
    return emitKernels(session, lowerKernels(*symbols, kernels).get(), libraries, destination,
                       kind);
  }
};

Compilation::Compilation(File source, CompileOptions options, const InstructionSet *cpu)
    : source(std::move(source)), options(std::move(options)), cpu(cpu),
      cache(this->options.cacheFolder, this->options.cacheBytes),
      key(cache.isOn() ? getCacheKey(this->source, this->options, cpu) : "") {}

Compilation::~Compilation() = default;

Result<Compilation::Planned *> Compilation::getPlanned() {
  if (planned)
    return planned.get();
  KERNELFUSE_LET(tuning, parseTuning(options));
  times.start();
  auto fresh = std::make_unique<Planned>();
  KERNELFUSE_LET(module, fresh->session.read(source, options.entry, /*takesPlans=*/true));
  fresh->module = std::move(module);
  if (!options.verifiesCombiners)
    trustCombiners(*fresh->module);
  times.finish(Stage::Read);
  PassManager passes(&fresh->session.context);
  configure(passes);
  if (isPlanned(*fresh->module))
    KERNELFUSE_TRY(addRemainingPasses(passes, *fresh->module, source.name, options, cpu, tuning));
  else
    addPlanningPasses(passes, {options.parameterBudget, options.arch, cpu ? cpu->name.str() : ""},
                      tuning);
  if (failed(passes.run(*fresh->module)))
    return fresh->session.takeErrors();
  ModuleTarget stated = *ModuleTarget::get(*fresh->module);
  fresh->destination = {.architecture = stated.architecture, .budget = stated.budget};
  fresh->symbols = std::make_unique<SymbolTable>(*fresh->module);
  planned = std::move(fresh);
  times.finish(Stage::Plan);
  return planned.get();
}

Status Compilation::makePlan() {
  KERNELFUSE_LET(ir, getPlanned());
  auto made = std::make_shared<format::TargetT>();
  made->architecture = ir->destination.architecture->getName();
  made->parameter_budget = ir->destination.budget;
  made->plan = translatePlan(ir->getProgram());
  if (!made->plan)
    return ir->session.takeErrors();
  if (!isSound(*made->plan))
    return invalidInputAt({source.name},
                          "the plan is inconsistent: a dispatch follows a later one, or "
                          "a number names nothing; check what has changed it");
  target = made;
  times.finish(Stage::Plan);
  if (!cpu && options.firstDevice != DeviceKind::Gpu)
    return {};
  // Kernels are lowered late, but a program that cannot link must not compile. Only an extern, a
  // library or the lack of libdevice can make it fail. Code is generated too, since a library may
  // hold instructions that the device lacks.
  auto isExtern = [](FunctionOpInterface function) { return function.isExternal(); };
  bool links = !options.libraries.empty() ||
               llvm::any_of(ir->module->getOps<FunctionOpInterface>(), isExtern);
  if (cpu && links)
    for (const std::string &kernel : getRepresentativeKernels(*ir->module))
      KERNELFUSE_TRY(
          compileCpuKernel(ir->session, *ir->symbols, kernel, options.libraries, *cpu, times)
              .getStatus());
  if (!cpu && (links || link::findLibdevice().empty()))
    KERNELFUSE_TRY(
        ir->emit(getRepresentativeKernels(*ir->module), options.libraries, OutputKind::Ptx)
            .getStatus());
  if (cache.isOn())
    cache.put(key, writePart(*target));
  return {};
}

Result<std::shared_ptr<Compilation>> Compilation::create(File source, CompileOptions options,
                                                         const InstructionSet *cpu) {
  auto compilation = std::make_shared<Compilation>(std::move(source), std::move(options), cpu);
  if (std::optional<std::string> entry = compilation->cache.get(compilation->key))
    compilation->target = readPart(*entry);
  if (!compilation->target || !compilation->target->plan)
    KERNELFUSE_TRY(compilation->makePlan());
  return compilation;
}

Result<KernelImage> Compilation::compileForSimulator(uint32_t kernel) {
  std::scoped_lock lock(compiling);
  KERNELFUSE_LET(ir, getPlanned());
  KernelImage image{target->plan->kernels[kernel]->name, parseCapability(target->architecture)};
  std::unique_ptr<link::LinkedModule> linked = lowerKernels(*ir->symbols, image.name);
  link::Destination destination = ir->destination;
  destination.findOnHost = findHostMath;
  if (!linked || failed(linked->link(options.libraries, destination)))
    return ir->session.takeErrors();
  llvm::raw_string_ostream stream(image.bitcode);
  llvm::WriteBitcodeToFile(linked->getModule(), stream);
  return image;
}

std::unique_ptr<format::ImageT> Compilation::findCached(uint32_t kernel) {
  std::optional<std::string> entry = cache.get(concatenate(key, "-", kernel));
  std::unique_ptr<format::TargetT> part = entry ? readPart(*entry) : nullptr;
  return part && part->images.size() == 1 ? std::move(part->images[0]) : nullptr;
}

void Compilation::addToCache(uint32_t kernel, const KernelImage &image) {
  if (!cache.isOn())
    return;
  format::TargetT part;
  part.images.push_back(
      std::make_unique<format::ImageT>(format::ImageT{{}, image.ptx, image.binary}));
  cache.put(concatenate(key, "-", kernel), writePart(part));
}

Result<KernelImage> Compilation::compileForCpu(uint32_t kernel) {
  KernelImage image{target->plan->kernels[kernel]->name};
  if (std::unique_ptr<format::ImageT> cached = findCached(kernel)) {
    image.binary = std::move(cached->cubin);
    return image;
  }
  std::scoped_lock lock(compiling);
  KERNELFUSE_LET(ir, getPlanned());
  KERNELFUSE_LET(object, compileCpuKernel(ir->session, *ir->symbols, image.name, options.libraries,
                                          *cpu, times));
  image.binary.assign(object.begin(), object.end());
  addToCache(kernel, image);
  return image;
}

Result<KernelImage> Compilation::compileForGpu(uint32_t kernel, bool needsCubin) {
  KernelImage image{target->plan->kernels[kernel]->name, parseCapability(target->architecture)};
  if (std::unique_ptr<format::ImageT> cached = findCached(kernel)) {
    image.ptx = std::move(cached->ptx);
    image.binary = std::move(cached->cubin);
    return image;
  }

  std::scoped_lock lock(compiling);
  if (auto known = images.find(kernel); known != images.end())
    return known->second;
  KERNELFUSE_LET(ir, getPlanned());
  times.start();
  std::unique_ptr<link::LinkedModule> linked = lowerKernels(*ir->symbols, image.name);
  times.finish(Stage::Lower);
  if (!linked || failed(linked->link(options.libraries, ir->destination)))
    return ir->session.takeErrors();
  times.finish(Stage::Optimize);
  FailureOr<std::string> ptx = linked->emitPtx();
  if (failed(ptx))
    return ir->session.takeErrors();
  times.finish(Stage::Emit);
  image.ptx = linked->isSelfContained() ? *ptx : "";
  Result<std::vector<uint8_t>> cubin = linked->assemble();
  times.finish(Stage::Assemble);
  if (!needsCubin && !image.ptx.empty() && cubin.getStatus().getCode() == StatusCode::Unavailable)
    return image;
  KERNELFUSE_TRY(cubin.getStatus());
  image.binary = std::move(*cubin);
  addToCache(kernel, image);
  return images[kernel] = std::move(image);
}

Result<std::vector<KernelImage>> Compilation::compileAll() {
  // Each further thread plans the program again, in a context of its own. So much text takes about
  // as long as a kernel does.
  constexpr size_t sourceBytesPerKernel = 128 << 10;
  size_t leastKernelsEach = 4 + source.contents.size() / sourceBytesPerKernel;
  size_t count = target->plan->kernels.size();
  std::vector<KernelImage> all(count);
  std::vector<Status> outcomes(count);
  std::atomic<uint32_t> next = 0;
  auto work = [&](Compilation &own) {
    for (uint32_t kernel = next++; kernel < count; kernel = next++) {
      Result<KernelImage> image = own.compileForGpu(kernel, /*needsCubin=*/true);
      outcomes[kernel] = image.getStatus();
      if (!image.ok())
        return;
      all[kernel] = std::move(*image);
    }
  };
  llvm::DefaultThreadPool pool;
  for (size_t i = 1; i < std::min<size_t>(pool.getMaxConcurrency(), count / leastKernelsEach); ++i)
    pool.async([&] {
      Compilation own(source, options);
      own.target = target;
      work(own);
      StageTimes spent = own.getTimes();
      std::scoped_lock lock(compiling);
      times += spent;
    });
  work(*this);
  pool.wait();
  for (const Status &outcome : outcomes)
    KERNELFUSE_TRY(outcome);
  return all;
}

StageTimes Compilation::getTimes() {
  std::scoped_lock lock(compiling);
  return times;
}

Result<std::string> Compilation::emit(OutputKind kind,
                                      std::optional<std::span<const ChosenLaunch>> chosen) {
  std::scoped_lock lock(compiling);
  KERNELFUSE_LET(ir, getPlanned());
  if (kind == OutputKind::Explanation && !hasRegionsInKernels(*ir->module))
    return invalidInputAt(
        {source.name},
        "these kernels are lowered already, so they cannot be explained; give an earlier stage");
  if (kind == OutputKind::Explanation)
    return chosen ? explainCall(ir->getProgram(), *ir->symbols, *chosen)
                  : explainPlan(ir->getProgram(), *ir->symbols);
  std::vector<std::string> kernels;
  for (auto [number, kernel] : llvm::enumerate(target->plan->kernels))
    if (!chosen || std::ranges::count(*chosen, number, &ChosenLaunch::kernel) > 0)
      kernels.push_back(kernel->name);
  return ir->emit(kernels, options.libraries, kind);
}

} // namespace kernelfuse
