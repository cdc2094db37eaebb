// The compiler, for its callers. Nothing here names a type of LLVM's.
#pragma once

#include "kernelfuse/Runtime/Executable.h"
#include "kernelfuse/Support/File.h"

namespace kernelfuse {

/// As KfGradient.
enum class Gradient { None, Reverse, Forward, Primal, Backward };

/// The simulator runs a GPU's kernels.
enum class DeviceKind { Gpu, Cpu, Reference };

struct CompileOptions {
  /// By default, the only public function.
  std::string entry;
  /// One or more, with commas between. By default, the module's own, or sm_90.
  std::string arch;
  /// Whether that is only the device's, which a plan for an older one suits too.
  bool isArchOfDevice = false;
  /// By default, the module's own, or the target's limit.
  int64_t parameterBudget = 0;
  /// LLVM IR, bitcode, PTX or relocatable cubins.
  std::vector<File> libraries;
  /// Options of `kernel-choose-variants`, as in `tile-threads=32,tile-elements=4`.
  std::string tuning;
  /// Where plans and kernels are kept between processes, if anywhere.
  std::string cacheFolder;
  int64_t cacheBytes = int64_t{256} << 20;
  /// The program is planned at once for this kind, and for another only if something asks for that.
  DeviceKind firstDevice = DeviceKind::Gpu;
  /// Off for an artifact's program, which must open as it did when it was made.
  bool verifiesCombiners = true;
  /// Which derivative to compile in place of the program, by which arguments, of which results.
  Gradient gradient = Gradient::None;
  std::vector<int64_t> gradientArguments, gradientResults;
  /// If there are any, the program that maps that one over these arguments is compiled.
  std::vector<int64_t> mappedArguments;
};

enum class OutputKind {
  Artifact,
  StrippedArtifact,
  Ptx,
  Cubin,
  LLVM,
  Explanation,
  Times,
  Source,
  Signature
};

class Compilation;

/// A program whose plans are made, and whose budget and links are verified. A kernel is lowered
/// only when it is first needed. A program may be shared between threads.
class Program {
public:
  /// `source` is MLIR text or bytecode.
  static Result<Program> compile(const File &source, CompileOptions options);
  /// Compiles an artifact's program again, for the devices that are not GPUs.
  static Result<Program> restore(const format::ArtifactT &artifact, DeviceKind device);

  /// Its signature and checks. It may have no dispatches.
  std::shared_ptr<const format::PlanT> getPlan() const { return signature; }
  /// Whether its source is a plan for a GPU, and so cannot be compiled for the CPU.
  bool needsGpuKernels() const;
  /// For a GPU, or for the simulator.
  Result<std::shared_ptr<Executable>> load(std::shared_ptr<Device> device) const;
  Result<std::shared_ptr<Executable>> loadOnCpu(std::shared_ptr<Device> cpu) const;
  Result<std::shared_ptr<Executable>> loadReference(std::shared_ptr<Device> host) const;
  /// With every kernel of every variant.
  Result<std::string> emit(OutputKind kind) const;
  /// With the kernels that these operands take.
  Result<std::string> emitChosen(OutputKind kind, std::span<const Tensor> arguments,
                                 std::span<const Tensor> results) const;
  /// Generates those kernels for a GPU, and keeps them.
  Status prepare(std::span<const Tensor> arguments, std::span<const Tensor> results) const;

private:
  /// One for each architecture, oldest first.
  using Compilations = std::vector<std::shared_ptr<Compilation>>;
  struct State;

  Result<Compilations> getCompilations() const;
  Result<std::shared_ptr<Compilation>> getCpuCompilation() const;
  /// Those that this kind of output describes.
  Result<Compilations> getCompilations(OutputKind kind) const;
  Result<std::string> emitArtifact(bool strips) const;

  std::shared_ptr<State> state;
  std::shared_ptr<const format::PlanT> signature;
};

/// Whether the file is LLVM IR, bitcode or PTX, rather than a program.
bool holdsKernels(const File &source);
/// Links, checks and emits such a file. It has no plan, so no artifact. PTX has its own target and
/// limit on parameters, unless the options give others.
Result<std::string> compileKernels(const File &source, const CompileOptions &options,
                                   OutputKind kind);

/// The architecture to compile for so that kernels run on the device.
Result<std::string> getArchitectureName(const Device &device);

} // namespace kernelfuse
