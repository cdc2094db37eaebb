// The architectures that kernels are compiled for, and their limits.
#pragma once

#include "kernelfuse/Support/Status.h"

#include <cstdint>
#include <string_view>

namespace kernelfuse {

struct Architecture {
  /// As in 90 for sm_90.
  int capability;
  /// The first PTX version that has it and all that we use on it, as in 78 for 7.8.
  int ptxVersion;
  /// Those of a large GPU of this kind.
  int multiprocessors;
  /// Whether one instruction can prefetch a whole tile.
  bool hasBulkPrefetch;
  /// Whether blocks can form clusters, and every such GPU has room for the largest.
  bool hasClusters = false;

  bool roundsToBfloat() const { return capability >= 80; }
  std::string getName() const { return "sm_" + std::to_string(capability); }
  /// The lowest PTX version that allows these parameters, since old drivers refuse newer PTX.
  int getPtxVersion(int64_t parameterBytes) const;

  static const Architecture &getOldest();
  static Result<const Architecture *> find(std::string_view name);
  /// The newest architecture whose kernels run on a GPU of this capability, or else the oldest.
  static const Architecture &getForGpu(int capability);
};

constexpr std::string_view defaultArchitecture = "sm_90";
/// The parameter space of every architecture here.
constexpr int64_t maxParameterBytes = 32764;
/// What ptxas takes for PTX of this version and target, as in 78 and 90. Below PTX 8.1 that is a
/// little more than is documented, so our own kernels do not go by it.
int64_t getParameterLimit(int ptxVersion, int capability);
/// The newest that this LLVM writes.
constexpr int newestPtxVersion = 90;
constexpr int registersPerMultiprocessor = 64 << 10;
/// No kernel of ours limits its threads to fewer.
constexpr int leastRegisters = 64;
/// The largest block that launches however many registers its threads take.
constexpr int threadsAtMostRegisters = registersPerMultiprocessor / 256;

/// Checks a requested budget. 0 asks for the target's own.
Result<int64_t> resolveBudget(int64_t requested);

} // namespace kernelfuse
