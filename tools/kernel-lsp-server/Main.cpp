// kernel-lsp-server: MLIR's language server, with our dialects and all that we import.

#include "Screening.h"
#include "kernelfuse/Compiler/Pipeline.h"
#include "kernelfuse/Conversion/Import.h"

#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  kernelfuse::registerDialects(registry);
  kernelfuse::registerOpaqueStableHlo(registry);
  if (!kernelfuse::tools::screenDocuments({argv + 1, argv + argc}, registry))
    return EXIT_FAILURE;
  return mlir::failed(mlir::MlirLspServerMain(argc, argv, registry));
}
