// What overrides the rules that choose variants.
#pragma once

#include "mlir/Pass/Pass.h"

namespace kernelfuse {

struct Tuning {
  /// Empty lets the rules choose.
  std::string schedule;
#define OPTION(member, name, initial, meaning) int64_t member = initial;
#include "kernelfuse/Dialect/Plan/Transforms/Tuning.def"
};

std::unique_ptr<mlir::Pass> createKernelChooseVariants(const Tuning &tuning,
                                                       const std::string &isa);

} // namespace kernelfuse
