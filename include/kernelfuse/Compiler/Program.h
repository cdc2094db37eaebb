// The compiler, for its callers. Nothing here names a type of LLVM's.
#pragma once

#include "kernelfuse/Runtime/Executable.h"
#include "kernelfuse/Support/File.h"

namespace kernelfuse {

/// Overrides of the rules that choose tiles, for tuning and for tests. See
/// `kernel-choose-variants`.
struct TileOptions {
  int threads = 0;
  int elements = 0;
  int64_t prefetchBytes = -1;
  int64_t busyThreads = 0;
};

struct CompileOptions {
  /// By default, the only public function.
  std::string entry;
  /// By default, the module's own, or sm_90.
  std::string arch;
  /// By default, the module's own, or the target's limit.
  int64_t parameterBudget = 0;
  /// LLVM IR, bitcode, PTX or relocatable cubins.
  std::vector<File> libraries;
  TileOptions tiles;
};

enum class OutputKind { Artifact, Ptx, Cubin, LLVM };

/// A program whose plan is made, and whose budget and links are verified. A kernel is lowered only
/// when it is first needed. A program may be shared between threads.
class Program {
public:
  /// `source` is MLIR text or bytecode.
  static Result<Program> compile(const File &source, const CompileOptions &options);

  std::shared_ptr<const format::PlanT> getPlan() const;
  std::shared_ptr<Executable> load(std::shared_ptr<Device> device) const;
  /// With every kernel of every variant.
  Result<std::string> emit(OutputKind kind) const;
  /// What fused, what did not and why, and what each kernel moves and takes.
  std::string explain() const;

private:
  struct State;
  std::shared_ptr<State> state;
};

/// A program for the sequential reference.
class ReferenceProgram {
public:
  static Result<ReferenceProgram> compile(const File &source, const CompileOptions &options);

  /// A plan with the program's name, arguments and results, and nothing else.
  std::shared_ptr<const format::PlanT> getSignature() const;
  /// The arguments are in host memory.
  Result<std::vector<OwnedTensor>> run(std::span<const Tensor> arguments) const;

private:
  struct State;
  std::shared_ptr<State> state;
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
