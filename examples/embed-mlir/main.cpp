// Another project's mlir-opt. Its own pass builds a kernel op, and our pipeline takes it from
// there.
//
//   running-opt input.mlir
//   --pass-pipeline='builtin.module(func.func(running-max),kernel-lower-to-nvvm)'

#include "kernelfuse/Compiler/Pipeline.h"
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

using namespace mlir;
namespace kernel = kernelfuse::kernel;

namespace {
struct RunningMax : PassWrapper<RunningMax, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RunningMax)

  StringRef getArgument() const override { return "running-max"; }
  StringRef getDescription() const override { return "Return the running maximum of each result"; }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<kernel::KernelDialect>();
  }

  void runOnOperation() override {
    getOperation().walk([](func::ReturnOp returns) {
      OpBuilder builder(returns);
      auto max = kernel::CombinerAttr::get(builder.getContext(), kernel::Combiner::Max);
      for (OpOperand &result : returns->getOpOperands()) {
        auto scan = kernel::ScanOp::create(builder, returns.getLoc(), result.get().getType(), max,
                                           result.get(),
                                           /*axis=*/0, /*exclusive=*/false, /*reverse=*/false,
                                           /*init=*/ValueRange(), /*heads=*/Value());
        result.set(scan.getResult(0));
      }
    });
  }
};
} // namespace

int main(int argc, char **argv) {
  DialectRegistry registry;
  kernelfuse::registerDialects(registry);
  kernelfuse::registerPasses();
  PassRegistration<RunningMax>();
  return asMainReturnCode(MlirOptMain(argc, argv, "An out-of-tree tool\n", registry));
}
