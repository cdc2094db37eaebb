// Turns the bodies of scans and reductions into functions, one for each distinct body.

#include "CombinerFunctions.h"

#include "kernelfuse/Emit/Combining.h"
#include "kernelfuse/IR/CloneBody.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace kernelfuse::fusion {

FlatSymbolRefAttr CombinerFunctions::outline(Region &body) {
  Operation &yield = body.front().back();
  auto copy = [&](Emitter &e, ValueRange earlier, ValueRange later) -> Values {
    return cloneCombiner(e, body, earlier, later);
  };
  return functions.insert(createCombiner(body.getLoc(), yield.getOperandTypes(), copy),
                          "combiner_");
}

FlatSymbolRefAttr CombinerFunctions::getCount(Location loc) {
  return functions.insert(createSum(loc, IntegerType::get(loc.getContext(), 64)), "combiner_");
}

FlatSymbolRefAttr CombinerFunctions::getLater(Location loc, Type type) {
  auto keepLater = [](Emitter &, ValueRange, ValueRange later) { return Values(later); };
  return functions.insert(createCombiner(loc, type, keepLater), "combiner_");
}

} // namespace kernelfuse::fusion
