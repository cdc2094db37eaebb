// The dialects and passes, for mlir-opt's --load-dialect-plugin and --load-pass-plugin.

#include "kernelfuse/Compiler/Pipeline.h"
#include "kernelfuse/Conversion/Import.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

#include <mutex>

static void registerPassesOnce() {
  static std::once_flag once;
  std::call_once(once, kernelfuse::registerPasses);
}

static void registerAll(mlir::DialectRegistry *registry) {
  kernelfuse::registerDialects(*registry);
  if (!registry->getDialectAllocator("stablehlo"))
    kernelfuse::registerOpaqueStableHlo(*registry);
  registerPassesOnce();
}

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Kernelfuse", KERNELFUSE_VERSION, registerAll};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Kernelfuse", KERNELFUSE_VERSION, registerPassesOnce};
}
