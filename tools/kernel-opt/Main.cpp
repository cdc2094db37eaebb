// kernel-opt: runs any of our passes alone, as mlir-opt does.

#include "kernelfuse/Compiler/Pipeline.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  kernelfuse::registerDialects(registry);
  kernelfuse::registerPasses();
  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  mlir::registerSymbolDCEPass();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Runs Kernelfuse's passes on MLIR\n", registry));
}
