// Broadcasting, for the ops that say what they mean.

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"

using namespace mlir;

#include "kernelfuse/Dialect/Kernel/IR/KernelInterfaces.cpp.inc"

namespace kernelfuse::kernel {

Exprs Sizes::getExprs(ArrayRef<OpFoldResult> indices) {
  return llvm::map_to_vector<4>(indices, [&](OpFoldResult index) { return getExpr(index); });
}

Exprs Sizes::broadcast(ValueRange operands, std::optional<std::pair<size_t, size_t>> indexed) {
  size_t rank = 0;
  for (Type type : operands.getTypes())
    rank = std::max(rank, getShape(type).size());
  Exprs all(rank);
  // For each dimension, the operand that gives its size, and which of that one's it is.
  SmallVector<std::pair<size_t, size_t>> givers(rank);
  for (auto [number, operand] : llvm::enumerate(operands)) {
    Exprs own = getSizes(operand);
    for (auto [d, stated] : llvm::enumerate(getShape(operand.getType()))) {
      size_t at = rank - own.size() + d;
      if (stated == 1 || indexed == std::pair(number, d))
        continue;
      if (all[at]) {
        requireEqual(all[at], own[d],
                     "operands " + Twine(givers[at].first) + " and " + Twine(number) +
                         " have sizes {} and {} in dimension " + Twine(at) +
                         "; they must be equal, as only a static 1 broadcasts");
        continue;
      }
      all[at] = own[d];
      givers[at] = {number, d};
    }
  }
  // The requirements may have changed which expression stands for a size.
  for (auto [size, giver] : llvm::zip(all, givers))
    size = size ? getSizes(operands[giver.first])[giver.second] : getConstant(1);
  return all;
}

Elements Indexing::atSameIndices(ValueRange values, const Element &element) {
  return llvm::map_to_vector<4>(
      values, [&](Value value) { return at(value, element.getIndices(), element.unchecked); });
}

} // namespace kernelfuse::kernel
