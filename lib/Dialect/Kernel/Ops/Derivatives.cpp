// The constraints of kernel.vjp and kernel.jvp.

#include "Constraints.h"

using namespace mlir;

namespace kernelfuse::kernel {

/// `ofInputs` and `ofYields` are the seeds and the results, in either order.
static LogicalResult verifyDerivative(Operation *op, TypeRange inputs, TypeRange ofInputs,
                                      TypeRange ofYields) {
  Block &body = op->getRegion(0).front();
  return success(
      succeeded(verifyEndOfBody(op)) &&
      succeeded(verifyTypes(op, "body arguments", body.getArgumentTypes(), inputs,
                            "; take each input")) &&
      succeeded(verifyTypes(op, isa<VjpOp>(op) ? "results" : "seeds", ofInputs, inputs,
                            "; give one for each input")) &&
      succeeded(verifyTypes(op, "yielded values", body.back().getOperandTypes(), ofYields,
                            isa<VjpOp>(op) ? "; yield one for each seed"
                                           : "; yield one for each result")));
}

LogicalResult VjpOp::verifyRegions() {
  return verifyDerivative(*this, getInputs().getTypes(), getResultTypes(), getSeeds().getTypes());
}

LogicalResult JvpOp::verifyRegions() {
  return verifyDerivative(*this, getInputs().getTypes(), getSeeds().getTypes(), getResultTypes());
}

} // namespace kernelfuse::kernel
