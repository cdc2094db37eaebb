// Turns the bodies of scans and reductions into functions, one for each distinct body.

#include "CombinerFunctions.h"

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Emit/Combining.h"
#include "kernelfuse/IR/CloneBody.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace kernelfuse::fusion {

static func::FuncOp outline(Region &body, Location loc) {
  Operation &yield = body.front().back();
  auto copy = [&](Emitter &e, ValueRange earlier, ValueRange later) -> Values {
    IRMapping mapping;
    SetVector<Value> constants;
    getUsedValuesDefinedAbove(body, constants);
    for (Value constant : constants)
      e.clone(*constant.getDefiningOp(), mapping);
    return cloneBody(e, body.front(), llvm::to_vector(llvm::concat<Value>(earlier, later)),
                     mapping);
  };
  return createCombiner(loc, yield.getOperandTypes(), copy);
}

FlatSymbolRefAttr CombinerFunctions::get(Operation *collective) {
  Location loc = collective->getLoc();
  return functions.insert(isa<kernel::CompactOp>(collective)
                              ? createSum(loc, IntegerType::get(loc.getContext(), 64))
                              : outline(collective->getRegion(0), loc),
                          "combiner_");
}

} // namespace kernelfuse::fusion
