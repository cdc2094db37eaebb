// The C API of the compiler, and the devices that need it.

#include "kernelfuse/compiler.h"

#include "Handles.h"
#include "kernelfuse/Artifact/Artifact.h"
#include "kernelfuse/Compiler/Program.h"
#include "kernelfuse/Cpu/CpuDevice.h"
#include "kernelfuse/Files/Files.h"
#include "kernelfuse/Runtime/HostDevice.h"
#include "kernelfuse/Simulator/Simulator.h"

using namespace kernelfuse;
using namespace kernelfuse::capi;

struct KfBytes {
  std::string contents;
};

Result<std::shared_ptr<Device>> capi::openHostDevice(KfDeviceKind kind, uint64_t seed) {
  if (kind == KfDeviceCpu)
    return openCpuDevice();
  return kind == KfDeviceSim ? createSimulator(seed) : std::make_shared<HostDevice>();
}

static DeviceKind translateKind(KfDeviceKind kind) {
  return kind == KfDeviceCpu         ? DeviceKind::Cpu
         : kind == KfDeviceReference ? DeviceKind::Reference
                                     : DeviceKind::Gpu;
}

Result<std::shared_ptr<Executable>> capi::loadWithCompiler(const KfProgram &program,
                                                           const KfDevice &device) {
  DeviceKind kind = translateKind(device.kind);
  KERNELFUSE_LET(compiled,
                 program.compiled ? *program.compiled : Program::restore(*program.artifact, kind));
  // The simulator is how the CPU runs a GPU's kernels.
  if (kind == DeviceKind::Cpu && compiled.needsGpuKernels())
    return compiled.load(createSimulator(/*seed=*/0));
  if (kind == DeviceKind::Cpu)
    return compiled.loadOnCpu(device.device);
  return kind == DeviceKind::Reference ? compiled.loadReference(device.device)
                                       : compiled.load(device.device);
}

static Result<CompileOptions> readCompileOptions(const char *function,
                                                 const KfCompileOptions *options) {
  KERNELFUSE_LET(given, readOptions(options));
  auto orEmpty = [](const char *text) { return text ? text : ""; };
  CompileOptions read{.entry = orEmpty(given.entry),
                      .arch = orEmpty(given.architectures),
                      .parameterBudget = given.parameterBudget,
                      .tuning = orEmpty(given.tuning),
                      .cacheFolder = orEmpty(given.cacheDirectory),
                      .firstDevice = translateKind(kfDeviceGetKind(given.device))};
  if (given.cacheBytes < 0)
    return invalidInput("the cache is bounded by ", given.cacheBytes,
                        " bytes; give a positive number");
  if (given.cacheBytes > 0)
    read.cacheBytes = given.cacheBytes;
  if (toNumber(given.gradient) > KfGradientBackward)
    return invalidInput("there is no kind of gradient ", toNumber(given.gradient),
                        "; use a KfGradient");
  read.gradient = static_cast<Gradient>(given.gradient);
  if (given.gradientArgumentCount > 0) {
    KERNELFUSE_REQUIRE(given.gradientArguments);
    if (read.gradient == Gradient::None)
      return invalidInput("--wrt or gradientArguments is given without a gradient; add --gradient");
    read.gradientArguments.assign(given.gradientArguments,
                                  given.gradientArguments + given.gradientArgumentCount);
  }
  if (given.gradientResultCount > 0) {
    KERNELFUSE_REQUIRE(given.gradientResults);
    if (read.gradient == Gradient::None)
      return invalidInput("--of or gradientResults is given without a gradient; add --gradient");
    read.gradientResults.assign(given.gradientResults,
                                given.gradientResults + given.gradientResultCount);
  }
  if (given.mappedArgumentCount > 0) {
    KERNELFUSE_REQUIRE(given.mappedArguments);
    read.mappedArguments.assign(given.mappedArguments,
                                given.mappedArguments + given.mappedArgumentCount);
  }
  if (read.arch.empty() && read.firstDevice == DeviceKind::Gpu)
    read.arch = orEmpty(std::getenv("KERNELFUSE_ARCH"));
  if (given.device && read.arch.empty()) {
    KERNELFUSE_LET(own, getArchitectureName(*given.device->device));
    read.arch = own;
    read.isArchOfDevice = true;
  }
  for (size_t i = 0; i < given.libraryCount; ++i) {
    KERNELFUSE_REQUIRE(given.libraries);
    KERNELFUSE_LET(library, copyFile(function, &given.libraries[i]));
    read.libraries.push_back(std::move(library));
  }
  return read;
}

static Result<OutputKind> readKind(const KfOutputKind &kind) {
  static constexpr std::array kinds{
      OutputKind::Artifact, OutputKind::StrippedArtifact, OutputKind::Ptx,   OutputKind::Cubin,
      OutputKind::LLVM,     OutputKind::Explanation,      OutputKind::Times, OutputKind::Source,
      OutputKind::Signature};
  if (toNumber(kind) >= kinds.size())
    return invalidInput("there is no kind of output ", toNumber(kind), "; use a KfOutputKind");
  return kinds[kind];
}

static KfFileKind getKind(const File &file) {
  if (looksLikeArtifact(file.contents))
    return KfFileArtifact;
  if (file.contents.starts_with("\177ELF"))
    return KfFileCubin;
  return holdsKernels(file) ? KfFileKernels : KfFileProgram;
}

KfFileKind kfFileGetKind(const KfFile *file) {
  KfFileKind kind = KfFileProgram;
  guard(__func__, nullptr, [&](const char *function) -> Status {
    KERNELFUSE_LET(copy, copyFile(function, file));
    kind = getKind(copy);
    return {};
  });
  return kind;
}

KfStatus kfCompile(const KfFile *source, const KfCompileOptions *options, KfProgram **program,
                   KfDiagnostics **diagnostics) {
  return create(__func__, program, diagnostics, [&](const char *function) -> Result<KfProgram> {
    KERNELFUSE_LET(file, copyFile(function, source));
    KERNELFUSE_LET(read, readCompileOptions(function, options));
    if (looksLikeArtifact(file.contents))
      return invalidInput("'", file.name, "' is compiled already; give it to kfProgramLoad");
    KERNELFUSE_LET(compiled, Program::compile(file, std::move(read)));
    KfProgram handle(compiled.getPlan());
    handle.compiled = std::make_shared<Program>(std::move(compiled));
    return handle;
  });
}

static Result<const Program *> getCompiled(const char *function, const KfProgram *program) {
  KERNELFUSE_REQUIRE(program);
  if (!program->compiled)
    return invalidInput(
        "'", program->plan->name,
        "' was loaded from an artifact, so it cannot be emitted; compile its source");
  return program->compiled.get();
}

static Result<KfBytes> emit(const char *function, const KfProgram *program,
                            const KfOutputKind &kind) {
  KERNELFUSE_LET(wanted, readKind(kind));
  KERNELFUSE_LET(compiled, getCompiled(function, program));
  KERNELFUSE_LET(output, compiled->emit(wanted));
  return KfBytes{std::move(output)};
}

KfStatus kfProgramEmit(const KfProgram *program, KfOutputKind kind, KfBytes **bytes,
                       KfDiagnostics **diagnostics) {
  return create(__func__, bytes, diagnostics,
                [&](const char *function) { return emit(function, program, kind); });
}

KfStatus kfProgramEmitChosen(const KfProgram *program, KfOutputKind kind, const DLTensor *arguments,
                             size_t argumentCount, const DLTensor *results, size_t resultCount,
                             KfBytes **bytes, KfDiagnostics **diagnostics) {
  return create(__func__, bytes, diagnostics, [&](const char *function) -> Result<KfBytes> {
    KERNELFUSE_LET(wanted, readKind(kind));
    KERNELFUSE_LET(compiled, getCompiled(function, program));
    KERNELFUSE_LET(in, readOperands(function, *program->plan, nullptr, arguments, argumentCount,
                                    /*areResults=*/false));
    KERNELFUSE_LET(out, readOperands(function, *program->plan, nullptr, results, resultCount,
                                     /*areResults=*/true));
    KERNELFUSE_LET(output, compiled->emitChosen(wanted, in, out));
    return KfBytes{std::move(output)};
  });
}

KfStatus kfProgramPrepare(const KfProgram *program, const DLTensor *arguments, size_t argumentCount,
                          const DLTensor *results, size_t resultCount,
                          KfDiagnostics **diagnostics) {
  return guard(__func__, diagnostics, [&](const char *function) -> Status {
    KERNELFUSE_LET(compiled, getCompiled(function, program));
    KERNELFUSE_LET(in, readOperands(function, *program->plan, nullptr, arguments, argumentCount,
                                    /*areResults=*/false));
    KERNELFUSE_LET(out, readOperands(function, *program->plan, nullptr, results, resultCount,
                                     /*areResults=*/true));
    return compiled->prepare(in, out);
  });
}

KfStatus kfProgramSave(const KfProgram *program, KfOutputKind kind, const char *path,
                       KfDiagnostics **diagnostics) {
  return guard(__func__, diagnostics, [&](const char *function) -> Status {
    KERNELFUSE_REQUIRE(path);
    KERNELFUSE_LET(bytes, emit(function, program, kind));
    Outputs outputs;
    // The library never prints, so to it `-` is a name like any other.
    KERNELFUSE_TRY(outputs.add(path == std::string_view("-") ? "./-" : path, {bytes.contents}));
    return outputs.commit();
  });
}

KfStatus kfCompileKernels(const KfFile *source, const KfCompileOptions *options, KfOutputKind kind,
                          KfBytes **bytes, KfDiagnostics **diagnostics) {
  return create(__func__, bytes, diagnostics, [&](const char *function) -> Result<KfBytes> {
    KERNELFUSE_LET(file, copyFile(function, source));
    KERNELFUSE_LET(read, readCompileOptions(function, options));
    if (read.gradient != Gradient::None || !read.mappedArguments.empty())
      return invalidInput(
          "'", file.name,
          "' holds kernels, and only a program has a gradient or can be mapped; leave that out");
    KERNELFUSE_LET(wanted, readKind(kind));
    KERNELFUSE_LET(output, compileKernels(file, read, wanted));
    return KfBytes{std::move(output)};
  });
}

const char *kfBytesGetData(const KfBytes *bytes) { return bytes ? bytes->contents.c_str() : ""; }
size_t kfBytesGetSize(const KfBytes *bytes) { return bytes ? bytes->contents.size() : 0; }
void kfBytesDestroy(KfBytes *bytes) { delete bytes; }
