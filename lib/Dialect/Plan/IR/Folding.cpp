// Where each op of a region stands to the loop over its serial dimensions.

#include "kernelfuse/Dialect/Plan/IR/Folding.h"

#include "kernelfuse/IR/UsedValues.h"

using namespace mlir;

namespace kernelfuse::plan {

Folding::Folding(Block &body, ArrayRef<int64_t> dimensions,
                 function_ref<bool(Operation *)> isFold) {
  if (dimensions.empty())
    return;
  for (Operation &op : body) {
    std::optional<View> view = getView(&op);
    bool varies =
        isFold(&op) || llvm::any_of(dimensions, [&](int64_t d) {
          return view ? !isConstantZero(view->strides[d].get()) : getIndexedDimension(&op) == d;
        });
    for (Value value : getUsedValues(&op)) {
      Operation *source = value.getDefiningOp();
      if (source && (isFold(source) || afterLoop.contains(source)))
        afterLoop.insert(&op);
      else
        varies |= inLoop.contains(source);
    }
    if (varies)
      inLoop.insert(&op);
  }
}

int countTurnsAtOnce(FusedOp fused) {
  int turns = 1;
  for (Operation &op : *fused.getBody())
    if (std::optional<View> view = getView(&op); view && view->followsTurns())
      turns = std::max(turns, view->component.getChunk());
  return turns;
}

} // namespace kernelfuse::plan
