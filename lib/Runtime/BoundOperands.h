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

  /// The arguments, then the results. Scalars point into `scalars`.
  std::vector<Tensor> operands;
  std::unique_ptr<std::vector<int64_t>> scalars;
  Selection selection;
  ScratchLayout layout;
  /// One for each of the selection's nodes, without its values.
  std::vector<Launch> launches;
};

} // namespace kernelfuse
