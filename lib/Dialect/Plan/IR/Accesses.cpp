// How the ops of a fused region touch memory.

#include "kernelfuse/Dialect/Plan/IR/Accesses.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelfuse::plan {

std::optional<View> getView(Operation *op) {
  if (auto load = dyn_cast<LoadOp>(op))
    return View{&load.getAddressMutable(), load.getStridesMutable(), load.getType(),
                load.getComponentAttr()};
  if (auto store = dyn_cast<StoreOp>(op))
    return View{&store.getAddressMutable(), store.getStridesMutable(), store.getValue().getType(),
                store.getComponentAttr()};
  return std::nullopt;
}

std::optional<Indexed> getIndexed(Operation *op) {
  if (auto gather = dyn_cast<GatherOp>(op))
    return Indexed{gather.getAddress(), gather.getOffset(), gather.getCondition(), gather.getRow(),
                   gather.getType()};
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return Indexed{scatter.getAddress(), scatter.getOffset(), scatter.getCondition(),
                   scatter.getRow(), scatter.getValue().getType()};
  return std::nullopt;
}

bool isStaged(FusedOp fused, const View &view) {
  return llvm::none_of(view.strides.getAsOperandRange().drop_front(fused.getAxes().front()),
                       isConstantZero);
}

bool isConstantZero(Value value) { return matchPattern(value, m_Zero()); }

} // namespace kernelfuse::plan
