// What the members of a batch must have in common, and the batch that is made of them.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/Emit/Emitter.h"

namespace kernelfuse::plan {

/// Regions with equal signatures differ only in constants and in what they take from the host.
struct Signature {
  explicit Signature(FusedOp fused);

  /// The ops, and how they are wired. For a region that runs over all its elements alike, this
  /// leaves out the rank.
  std::vector<uintptr_t> code;
  /// Which strides are a constant 0. A region of one element has no need of any, so it has no list,
  /// and suits every other.
  std::optional<std::vector<bool>> broadcasts;
};

/// Replaces the regions by a batch, where `host` inserts.
void createBatch(llvm::ArrayRef<FusedOp> members, Emitter &host);

} // namespace kernelfuse::plan
