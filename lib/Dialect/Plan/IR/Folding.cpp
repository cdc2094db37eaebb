// Where each op of a region stands to the loop over its serial dimensions.

#include "kernelfuse/Dialect/Plan/IR/Folding.h"

#include "kernelfuse/IR/UsedValues.h"

#include <numeric>

using namespace mlir;

namespace kernelfuse::plan {

/// A thread holds at most so many of the components that are folded in lanes.
static constexpr int64_t mostFoldedColumns = 8;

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

bool fitsLanes(int64_t components) {
  return components > 0 && components / std::gcd(components, mostFoldedColumns) <= warpLanes;
}

} // namespace kernelfuse::plan
