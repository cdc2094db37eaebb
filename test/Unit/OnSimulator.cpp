// The harness's device, where the compiler's insides are linked in.

#include "Harness.h"
#include "kernelfuse/Compiler/Program.h"
#include "kernelfuse/Simulator/Simulator.h"

namespace kernelfuse::testing {

Result<std::shared_ptr<Device>> openDevice() { return createSimulator(1); }

std::shared_ptr<Executable> load(const std::shared_ptr<Device> &device, const std::string &source,
                                 const char *tuning) {
  return take(take(Program::compile({"test.mlir", source}, {.tuning = tuning})).load(device));
}

} // namespace kernelfuse::testing
