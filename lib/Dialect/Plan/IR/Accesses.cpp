// How the ops of a fused region touch memory.

#include "kernelfuse/Dialect/Plan/IR/Accesses.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kernelfuse::plan {

template <typename Op>
static View getView(Op op, Type element) {
  auto fused = dyn_cast_if_present<FusedOp>(op->getParentOp());
  return {&op.getAddressMutable(),
          op.getStridesMutable(),
          element,
          op.getComponentAttr(),
          op.getAccessAttr(),
          llvm::map_to_vector<1>(op.getBounds(),
                                 [](Value bound) { return bound.getDefiningOp<WithinOp>(); }),
          fused && fused.getDistributed()};
}

std::optional<View> getView(Operation *op) {
  if (auto load = dyn_cast<LoadOp>(op))
    return getView(load, load.getType());
  if (auto store = dyn_cast<StoreOp>(op))
    return getView(store, store.getValue().getType());
  return std::nullopt;
}

void setAccess(Operation *op, AccessAttr access) {
  if (auto load = dyn_cast<LoadOp>(op))
    load.setAccessAttr(access);
  else
    cast<StoreOp>(op).setAccessAttr(access);
}

std::optional<unsigned> getIndexedDimension(Operation *op) {
  if (auto index = dyn_cast<IndexOp>(op))
    return index.getDimension();
  if (auto within = dyn_cast<WithinOp>(op))
    return within.getDimension();
  return std::nullopt;
}

void setIndexedDimension(Operation *op, unsigned dimension) {
  if (auto index = dyn_cast<IndexOp>(op))
    index.setDimension(dimension);
  else
    cast<WithinOp>(op).setDimension(dimension);
}

void forgetRows(Operation *op) {
  if (auto gather = dyn_cast<GatherOp>(op))
    gather.getRowMutable().clear();
  else if (auto scatter = dyn_cast<ScatterOp>(op))
    scatter.getRowMutable().clear();
}

void setDimensions(FusedOp fused, ArrayRef<int64_t> from, Value newSize, Value zero) {
  auto rearrange = [&](MutableOperandRange values, Value fresh) {
    values.assign(
        llvm::map_to_vector(from, [&](int64_t d) { return d < 0 ? fresh : values[d].get(); }));
  };
  auto renumber = [&](int64_t d) { return llvm::find(from, d) - from.begin(); };
  bool keepsRows = from.back() + 1 == std::ssize(fused.getSizes());
  for (Operation &op : *fused.getBody()) {
    if (std::optional<View> view = getView(&op))
      rearrange(view->strides, zero);
    if (std::optional<unsigned> d = getIndexedDimension(&op))
      setIndexedDimension(&op, renumber(*d));
    if (auto store = dyn_cast<StoreOp>(op); store && !store.getPer().empty())
      rearrange(store.getPerMutable(), newSize);
    llvm::TypeSwitch<Operation *>(&op).Case<CarryOp, TotalOp, ExchangeOp>(
        [&](auto own) { own.setDimensions(llvm::map_to_vector(own.getDimensions(), renumber)); });
    if (!keepsRows)
      forgetRows(&op);
  }
  rearrange(fused.getSizesMutable(), newSize);
  SmallVector<int64_t> axes = llvm::map_to_vector(fused.getAxes(), renumber);
  llvm::sort(axes);
  fused.setAxes(axes);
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
  auto isAlong = [&](WithinOp bound) { return bound.getDimension() == fused.getAxes().front(); };
  return llvm::all_of(view.bounds, isAlong) &&
         llvm::none_of(view.strides.getAsOperandRange().drop_front(fused.getAxes().front()),
                       isConstantZero);
}

Value getBuffer(Value address) {
  while (auto offset = address.getDefiningOp<arith::AddIOp>())
    address = offset.getLhs();
  return address;
}

bool isConstantZero(Value value) { return matchPattern(value, m_Zero()); }

} // namespace kernelfuse::plan
