// Turns the bodies of scans and reductions into functions, one for each distinct body.

#include "CombinerFunctions.h"

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Emit/Combining.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace kernelfuse::fusion {

static func::FuncOp outline(Region &body, Location loc) {
  Operation &yield = body.front().back();
  auto copy = [&](Emitter &e, ValueRange earlier, ValueRange later) -> Values {
    IRMapping mapping;
    mapping.map(body.getArguments(), llvm::concat<Value>(earlier, later));
    SetVector<Value> constants;
    getUsedValuesDefinedAbove(body, constants);
    for (Value constant : constants)
      e.clone(*constant.getDefiningOp(), mapping);
    for (Operation &op : body.front().without_terminator())
      e.clone(op, mapping);
    return llvm::map_to_vector(yield.getOperands(),
                               [&](Value value) { return mapping.lookup(value); });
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
