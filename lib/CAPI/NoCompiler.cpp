// What libkernelfuse-runtime says when it is asked for something that needs the compiler.

#include "Handles.h"

namespace kernelfuse::capi {

static Status refuse() {
  return makeError(StatusCode::Unavailable,
                   "the devices cpu, sim and reference need the compiler; link "
                   "libkernelfuse in place of libkernelfuse-runtime");
}

Result<std::shared_ptr<Device>> openHostDevice(KfDeviceKind, uint64_t) { return refuse(); }

Result<std::shared_ptr<Executable>> loadWithCompiler(const KfProgram &, const KfDevice &) {
  return refuse();
}

} // namespace kernelfuse::capi
