// The variants that one set of operands takes, and the memory that they need.
#pragma once

#include "kernelfuse/Runtime/Tensor.h"

namespace kernelfuse {

/// Every allocation starts at a multiple of this, and so does each member's part of one.
constexpr int64_t scratchAlignment = 256;
constexpr int64_t maxScratchBytes = int64_t{1} << 52;

/// Rounds up to the alignment. Any size that is negative or past the limit stays past it.
int64_t alignScratch(int64_t bytes);

/// The members of a dispatch that take one variant. They share its launches.
struct Cohort {
  uint32_t dispatchNumber;
  const format::DispatchT *dispatch;
  const format::VariantT *variant;
  std::vector<uint32_t> members;
  /// For each launch, the blocks of all members. A launch of none is left out.
  std::vector<int64_t> grids;
};

/// One launch that is made.
struct LaunchNode {
  /// A cohort, and one of its variant's launches.
  uint32_t cohort, launch;
  /// The earlier nodes that it must follow, in order.
  std::vector<uint32_t> after;
};

struct Selection {
  /// In the order of their dispatches.
  std::vector<Cohort> cohorts;
  std::vector<LaunchNode> nodes;
  /// The aligned size of each allocation.
  std::vector<int64_t> bytes;
  /// The exact size of each look-back state that is used, member by member.
  std::vector<int64_t> states;

  const format::LaunchT &getLaunch(const LaunchNode &node) const {
    return *cohorts[node.cohort].variant->launches[node.launch];
  }
};

void sortDistinct(std::vector<uint32_t> &nodes);

/// From the values of the plan's nodes. It passes over the variants with clusters of more than
/// `mostBlocks`.
Result<Selection> selectVariants(const format::PlanT &plan, std::vector<int64_t> values,
                                 uint32_t mostBlocks);

} // namespace kernelfuse
