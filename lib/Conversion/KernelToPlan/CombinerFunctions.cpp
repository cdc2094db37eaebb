// Turns the bodies of scans and reductions into functions, one for each distinct body.

#include "CombinerFunctions.h"

#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace kernelfuse::fusion {

static func::FuncOp outline(Region &body, Location loc, bool isAttached) {
  Operation &yield = body.front().back();
  OpBuilder builder(loc.getContext());
  auto function = func::FuncOp::create(
      loc, "combiner", builder.getFunctionType(body.getArgumentTypes(), yield.getOperandTypes()));
  function.setPrivate();
  builder.setInsertionPointToStart(function.addEntryBlock());
  IRMapping mapping;
  mapping.map(body.getArguments(), function.getArguments());
  SetVector<Value> constants;
  if (isAttached)
    getUsedValuesDefinedAbove(body, constants);
  for (Value constant : constants)
    builder.clone(*constant.getDefiningOp(), mapping);
  for (Operation &op : body.front().without_terminator())
    builder.clone(op, mapping);
  func::ReturnOp::create(builder, loc, llvm::map_to_vector(yield.getOperands(), [&](Value value) {
                           return mapping.lookup(value);
                         }));
  return function;
}

FlatSymbolRefAttr CombinerFunctions::get(Operation *collective) {
  Location loc = collective->getLoc();
  Region sum;
  if (isa<kernel::CompactOp>(collective)) {
    OpBuilder builder(loc.getContext());
    kernel::buildBody(builder, loc, sum, {builder.getI64Type(), builder.getI64Type()},
                      [&](ValueRange both) -> SmallVector<Value> {
                        return {kernel::buildNamedCombiner(builder, loc, kernel::Combiner::Add,
                                                           both[0], both[1])};
                      });
  }
  return functions.insert(outline(sum.empty() ? collective->getRegion(0) : sum, loc, sum.empty()),
                          "combiner_");
}

} // namespace kernelfuse::fusion
