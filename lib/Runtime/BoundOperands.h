// Operands that have been checked against a plan, and the launches and scratch that they need.
#pragma once

#include "Scratch.h"
#include "kernelfuse/Runtime/Executable.h"

namespace kernelfuse {

struct BoundOperands {
  /// Loads the kernels that are chosen.
  static Result<BoundOperands> create(const Executable &executable, std::vector<Tensor> arguments,
                                      std::vector<Tensor> results);
  Status chooseLaunches(const Executable &executable, uint32_t mostBlocks);
  bool isLike(const format::PlanT &plan, std::span<const Tensor> arguments,
              std::span<const Tensor> results, bool comparesAddresses) const;
  /// Takes operands that differ only in their addresses, if those are sound and choose the same
  /// launches. Otherwise it changes nothing, and gives false.
  bool move(const Executable &executable, std::span<Tensor> arguments, std::span<Tensor> results);

  /// The arguments, then the results. Scalars point into `scalars`.
  std::vector<Tensor> operands;
  std::unique_ptr<std::vector<int64_t>> scalars;
  /// Of the plan's nodes, with allocations at 0.
  std::vector<int64_t> values;
  Selection selection;
  ScratchLayout layout;
  /// One for each of the selection's nodes, without its values.
  std::vector<Launch> launches;
};

} // namespace kernelfuse
