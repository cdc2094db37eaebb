// One program for one architecture: its plan at once, and each kernel when it is needed.
#pragma once

#include "StageTimes.h"
#include "kernelfuse/Compiler/Program.h"
#include "kernelfuse/Files/Cache.h"
#include "kernelfuse/Runtime/Operands.h"

#include <map>

namespace kernelfuse {

struct InstructionSet;

/// What is in the cache is taken from there, so the program may never be parsed.
class Compilation {
public:
  /// `options` names one architecture at most.
  /// With an instruction set, it is for the CPU.
  static Result<std::shared_ptr<Compilation>> create(File source, CompileOptions options,
                                                     const InstructionSet *cpu = nullptr);
  Compilation(File source, CompileOptions options, const InstructionSet *cpu = nullptr);
  Compilation(const Compilation &) = delete;
  Compilation &operator=(const Compilation &) = delete;
  ~Compilation();

  /// Where there is no toolkit it has PTX alone, which the driver can assemble.
  Result<KernelImage> compileForGpu(uint32_t kernel, bool needsCubin);
  /// Assembles every kernel, on as many threads as the process may use.
  Result<std::vector<KernelImage>> compileAll();
  Result<KernelImage> compileForSimulator(uint32_t kernel);
  Result<KernelImage> compileForCpu(uint32_t kernel);
  /// Any kind but the artifacts and the times, with the `chosen` kernels or with all.
  Result<std::string> emit(OutputKind kind,
                           std::optional<std::span<const ChosenLaunch>> chosen = std::nullopt);
  StageTimes getTimes();

  const File source;
  const CompileOptions options;
  const InstructionSet *const cpu;
  /// It has no images.
  std::shared_ptr<const format::TargetT> target;

private:
  struct Planned;
  Result<Planned *> getPlanned();
  Status makePlan();
  std::unique_ptr<format::ImageT> findCached(uint32_t kernel);
  void addToCache(uint32_t kernel, const KernelImage &image);

  Cache cache;
  std::string key;
  /// Guards all the IR.
  std::mutex compiling;
  std::unique_ptr<Planned> planned;
  StageTimes times;
  /// Those that have been assembled, for further devices.
  std::map<uint32_t, KernelImage> images;
};

} // namespace kernelfuse
