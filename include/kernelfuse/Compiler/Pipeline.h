// The dialects and pass pipelines, for tools and for other MLIR projects.
#pragma once

#include "kernelfuse/Dialect/Plan/Transforms/Tuning.h"
#include "kernelfuse/Passes.h"

namespace mlir {
class DialectRegistry;
class OpPassManager;
} // namespace mlir

namespace kernelfuse {

void registerDialects(mlir::DialectRegistry &registry);
/// Our passes, and the pipelines `kernel-lower-to-nvvm` and `kernel-lower-to-cpu`.
void registerPasses();

/// Whether the compiler verifies the IR after every pass, as `kernel-opt` does. That is slow, so it
/// is for tests, which set KERNELFUSE_VERIFY_EACH.
bool verifiesEachPass();

/// The pipeline `kernel-lower-to-nvvm`: importing, and then the two below.
void addLoweringToNvvm(mlir::OpPassManager &passes, const KernelFuseOpsOptions &target = {});
/// From programs to a plan, whose kernels each hold one scheduled region.
void addPlanningPasses(mlir::OpPassManager &passes, const KernelFuseOpsOptions &target = {},
                       const Tuning &tiles = {});
/// The part of that which comes after fusion.
void addSchedulingPasses(mlir::OpPassManager &passes, const std::string &isa, const Tuning &tiles);
/// From those kernels to the LLVM and NVVM dialects.
void addKernelLoweringPasses(mlir::OpPassManager &passes);
/// From the CPU's kernels to the LLVM dialect.
void addCpuLoweringPasses(mlir::OpPassManager &passes, const std::string &isa);

} // namespace kernelfuse
