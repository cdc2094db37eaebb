// Prepares PTX and cubins for nvJitLink, which is stricter than the calling convention and than
// ptxas, and which reports some mismatches only by printing them.
#pragma once

#include "Graph.h"
#include "kernelfuse/Link/NativeCode.h"

namespace kernelfuse::link {

struct Reconciled {
  std::vector<File> inputs;
  std::vector<Problem> problems;
};

/// `graph` holds the units of `codes`.
Reconciled reconcile(llvm::ArrayRef<const NativeCode *> codes, const Graph &graph);

} // namespace kernelfuse::link
