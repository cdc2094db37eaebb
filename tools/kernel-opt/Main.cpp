// kernel-opt: runs any of our passes alone, as mlir-opt does.

#include "kernelfuse/Compiler/Nesting.h"
#include "kernelfuse/Compiler/Pipeline.h"
#include "kernelfuse/Conversion/Import.h"

#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ToolOutputFile.h"

static int fail(const std::string &message) {
  llvm::errs() << llvm::StringRef(message).rtrim() << "\n";
  return EXIT_FAILURE;
}

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  kernelfuse::registerDialects(registry);
  kernelfuse::registerOpaqueStableHlo(registry);
  kernelfuse::registerPasses();
  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  mlir::registerSymbolDCEPass();
  auto [inputPath, outputPath] =
      mlir::registerAndParseCLIOptions(argc, argv, "Runs Kernelfuse's passes on MLIR\n", registry);
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, inputPath, outputPath, registry));

  llvm::InitLLVM signals(argc, argv);
  std::string error;
  std::unique_ptr<llvm::MemoryBuffer> input = mlir::openInputFile(inputPath, &error);
  if (!input)
    return fail(error);
  if (kernelfuse::Status depth = kernelfuse::checkNesting(
          input->getBuffer(), input->getBufferIdentifier().str(), registry);
      !depth.ok())
    return fail(depth.getMessages().front().describe());
  std::unique_ptr<llvm::ToolOutputFile> output = mlir::openOutputFile(outputPath, &error);
  if (!output)
    return fail(error);
  if (failed(mlir::MlirOptMain(output->os(), std::move(input), registry, config)))
    return EXIT_FAILURE;
  output->keep();
  return EXIT_SUCCESS;
}
