// What a finished region needs for the components of small static dimensions.

#include "Interleaving.h"

#include "kernelfuse/Dialect/Plan/IR/Accesses.h"
#include "kernelfuse/Support/Hardware.h"
#include "kernelfuse/Support/Limits.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include <numeric>

using namespace mlir;

namespace kernelfuse::fusion {

void markInterleavedAccesses(Region &region) {
  // Components move together only within one turn of a loop.
  if (!region.serial.empty())
    return;
  struct Member {
    Operation *op;
    int index;
  };
  // By buffer, the indices before the components, their count, and whether they are loaded.
  llvm::MapVector<std::tuple<const Buffer *, ArrayRef<AffineExpr>, int, char>, SmallVector<Member>>
      groups;
  for (const Access &access : region.accesses) {
    if (std::optional<plan::View> view = plan::getView(access.op); !view || !view->bounds.empty())
      continue;
    ArrayRef<AffineExpr> indices = access.indices;
    int64_t index = 0, count = 1;
    for (; !indices.empty(); indices = indices.drop_back()) {
      auto at = dyn_cast<AffineConstantExpr>(indices.back()),
           size = dyn_cast<AffineConstantExpr>(access.buffer->sizes[indices.size() - 1]);
      if (!at || !size || size.getValue() < 1 || size.getValue() > 2 * maxComponents / count)
        break;
      index += at.getValue() * count;
      count *= size.getValue();
    }
    if (count > 1 && !indices.empty() && index >= 0 && index < count)
      groups[{access.buffer, indices, count, plan::isLoad(access.op)}].push_back(
          {access.op, static_cast<int>(index)});
  }
  for (auto [number, group] : llvm::enumerate(groups)) {
    auto [buffer, indices, count, loads] = group.first;
    int chunk = std::gcd(count, vectorBytes / static_cast<int>(getByteSize(buffer->element)));
    for (auto [op, index] : group.second)
      op->setAttr("component", plan::ComponentAttr::get(op->getContext(), static_cast<int>(number),
                                                        index, count, chunk));
  }
}

} // namespace kernelfuse::fusion
