// The variants that one set of operands takes, and the memory that they need.
#pragma once

#include "kernelfuse/Runtime/Tensor.h"

namespace kernelfuse {

/// Every allocation starts at a multiple of this, and so does each member's part of one.
constexpr int64_t scratchAlignment = 256;
constexpr int64_t maxScratchBytes = int64_t{1} << 52;

/// Rounds up to the alignment. Any size that is negative or past the limit stays past it.
int64_t alignScratch(int64_t bytes);

/// The members of a step that take one variant. They share its launches.
struct Cohort {
  const format::StepT *step;
  const format::VariantT *variant;
  std::vector<uint32_t> members;
  /// For each launch, the blocks of all members. A launch of none is left out.
  std::vector<int64_t> grids;
};

struct Selection {
  /// In the order in which they run.
  std::vector<Cohort> cohorts;
  /// The aligned size of each allocation.
  std::vector<int64_t> bytes;
};

Result<Selection> selectVariants(const format::PlanT &plan, std::span<const Tensor> operands);

} // namespace kernelfuse
