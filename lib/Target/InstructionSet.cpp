// The table of the CPU's instruction sets.

#include "kernelfuse/Target/InstructionSet.h"

#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

namespace kernelfuse {

// No later extension is used, as those that convert to bf16 flush subnormals.
static constexpr auto instructionSets = std::to_array<InstructionSet>({
    {"sse2", "x86-64", "sse2", 16, /*hasFma=*/false, /*hasMasks=*/false},
    {"avx2", "x86-64-v3", "avx2", 32, /*hasFma=*/true, /*hasMasks=*/false},
    {"avx512", "x86-64-v4", "avx512f", 64, /*hasFma=*/true, /*hasMasks=*/true},
});

Result<const InstructionSet *> InstructionSet::find(llvm::StringRef name) {
  const auto *found = std::ranges::find(instructionSets, name, &InstructionSet::name);
  if (found == instructionSets.end())
    return invalidInput("there is no instruction set '", name.str(), "'; use sse2, avx2 or avx512");
  return found;
}

static bool runsOnHost(const InstructionSet &set) {
  static const llvm::StringMap<bool> present = llvm::sys::getHostCPUFeatures();
  llvm::SmallVector<llvm::StringRef> needed;
  llvm::X86::getFeaturesForCPU(set.processor, needed);
  return llvm::all_of(needed, [](llvm::StringRef feature) {
    auto found = present.find(feature);
    return found == present.end() || found->second;
  });
}

Result<const InstructionSet *> InstructionSet::findOnHost() {
  const InstructionSet *best = &instructionSets.back();
  if (const char *limit = std::getenv("KERNELFUSE_MAX_ISA"); limit && *limit) {
    Result<const InstructionSet *> named = find(limit);
    if (!named.ok())
      return invalidInput("KERNELFUSE_MAX_ISA is '", limit, "'; use sse2, avx2 or avx512");
    best = *named;
  }
  while (best != &instructionSets.front() && !runsOnHost(*best))
    --best;
  return best;
}

} // namespace kernelfuse
