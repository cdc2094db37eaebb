// The dialects and pass pipelines.

#include "kernelfuse/Compiler/Pipeline.h"

#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace kernelfuse {

#define GEN_PASS_REGISTRATION
#include "kernelfuse/Passes.h.inc"

namespace {
struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<std::string> arch{
      *this, "arch", llvm::cl::desc("Target architecture; by default the module's, or sm_90")};
  Option<int64_t> budget{*this, "param-budget",
                         llvm::cl::desc("Bytes of parameters that a kernel may take")};
};

struct CpuPipelineOptions : PassPipelineOptions<CpuPipelineOptions> {
  Option<std::string> isa{*this, "isa", llvm::cl::desc("sse2, avx2 or avx512"),
                          llvm::cl::init("avx2")};
};
} // namespace

void registerDialects(DialectRegistry &registry) {
  registry
      .insert<kernel::KernelDialect, plan::PlanDialect, block::BlockDialect, arith::ArithDialect,
              cf::ControlFlowDialect, func::FuncDialect, linalg::LinalgDialect, LLVM::LLVMDialect,
              math::MathDialect, NVVM::NVVMDialect, scf::SCFDialect, tensor::TensorDialect,
              bufferization::BufferizationDialect, memref::MemRefDialect, affine::AffineDialect,
              ml_program::MLProgramDialect, tosa::TosaDialect, vector::VectorDialect>();
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

bool verifiesEachPass() { return std::getenv("KERNELFUSE_VERIFY_EACH") != nullptr; }

void addPlanningPasses(OpPassManager &passes, const KernelFuseOpsOptions &target,
                       const Tuning &tiles) {
  passes.addPass(createKernelVerifyCombiners());
  passes.addPass(createKernelFuseOps(target));
  addSchedulingPasses(passes, target.isa, tiles);
}

void addSchedulingPasses(OpPassManager &passes, const std::string &isa, const Tuning &tiles) {
  passes.addPass(createKernelBatchRegions());
  passes.addPass(createCSEPass());
  passes.addPass(createKernelChooseVariants(tiles, isa));
  if (isa.empty())
    passes.addPass(createKernelVerifyBudget());
}

void addKernelLoweringPasses(OpPassManager &passes) {
  passes.addPass(createKernelExpandSchedules());
  passes.addPass(createKernelSinkScalars());
  passes.addPass(createKernelLowerBlock());
  passes.addPass(createCSEPass());
  passes.addPass(createKernelSinkScalars());
  passes.addPass(createKernelLowerScalars());
}

void addCpuLoweringPasses(OpPassManager &passes, const std::string &isa) {
  passes.addPass(createKernelExpandCpuTiles({isa}));
  passes.addPass(createKernelCallVectorMath({isa}));
  passes.addPass(createKernelLowerScalars());
}

void addLoweringToNvvm(OpPassManager &passes, const KernelFuseOpsOptions &target) {
  passes.addPass(createKernelImportOps());
  addPlanningPasses(passes, target);
  addKernelLoweringPasses(passes);
}

void registerPasses() {
  registerKernelfusePasses();
  PassPipelineRegistration<PipelineOptions>(
      "kernel-lower-to-nvvm", "Fuse, schedule and lower programs to a plan and its NVVM kernels",
      [](OpPassManager &passes, const PipelineOptions &options) {
        addLoweringToNvvm(passes, {options.budget, options.arch});
      });
  PassPipelineRegistration<CpuPipelineOptions>(
      "kernel-lower-to-cpu", "Fuse, vectorise and lower programs to the CPU's kernels",
      [](OpPassManager &passes, const CpuPipelineOptions &options) {
        passes.addPass(createKernelImportOps());
        addPlanningPasses(passes, {.isa = options.isa});
        addCpuLoweringPasses(passes, options.isa);
      });
}

} // namespace kernelfuse
