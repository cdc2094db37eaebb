// What each element keeps in registers while a collective waits for other threads.

#include "kernelfuse/Dialect/Plan/IR/Holding.h"

#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace kernelfuse::plan {

static constexpr size_t maxRedoneOps = 16;

/// Conditions are cheaper than words, and a widened value is as cheap as its source. An index
/// follows from that of the run.
static int64_t getHeldBytes(Value value) {
  if (isa_and_present<arith::ExtUIOp, arith::ExtSIOp, arith::ExtFOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  if (auto narrowed = value.getDefiningOp<arith::TruncIOp>(); isa_and_present<IndexOp, WithinOp>(
          (narrowed ? Value(narrowed.getIn()) : value).getDefiningOp()))
    return 0;
  return value.getType().isInteger(1) ? 1 : std::max<int64_t>(4, getByteSize(value.getType()));
}

/// Whether the op is a few instructions at most, and gives the same after the collective as before.
static bool canRedo(Operation *op, Operation *collective) {
  if (auto load = dyn_cast<LoadOp>(op)) {
    auto mayOverwrite = [&](StoreOp store) {
      return store.getAliased() && store->isBeforeInBlock(collective);
    };
    return !load.getComponent() && load.getBounds().empty() &&
           !(load.getAliased() && llvm::any_of(op->getBlock()->getOps<StoreOp>(), mayOverwrite));
  }
  using namespace arith;
  if (isa<DivFOp, math::ExpOp>(op))
    return bitEnumContainsAll(cast<ArithFastMathInterface>(op).getFastMathFlagsAttr().getValue(),
                              FastMathFlags::afn);
  return isa<AddFOp, AddIOp, AndIOp, BitcastOp, CmpFOp, CmpIOp, ExtFOp, ExtSIOp, ExtUIOp, MulFOp,
             MulIOp, NegFOp, OrIOp, SelectOp, SubFOp, SubIOp, TruncFOp, TruncIOp, XOrIOp,
             math::AbsFOp, math::FmaOp, math::IsFiniteOp>(op);
}

Holding::Holding(Operation *collective, const Phases &phases, bool reloads) {
  SetVector<Value> needed;
  auto need = [&](Operation *user) {
    for (Value value : getUsedValues(user))
      if (!phases.isPerLine(value) && value.getDefiningOp()->isBeforeInBlock(collective))
        needed.insert(value);
  };
  if (isa<ScanOp>(collective))
    need(collective);
  for (Operation *later = collective->getNextNode(); later; later = later->getNextNode())
    need(later);
  for (Value value : needed)
    bytes += getHeldBytes(value);
  if (!reloads)
    return;

  int64_t fewer = 0;
  for (size_t i = 0; i < needed.size(); ++i) {
    Operation *op = needed[i].getDefiningOp();
    if (redone.size() < maxRedoneOps && canRedo(op, collective)) {
      redone.insert(op);
      need(op);
    } else {
      fewer += getHeldBytes(needed[i]);
    }
  }
  if (fewer >= bytes)
    redone.clear();
  bytes = std::min(bytes, fewer);
}

int64_t getMostHeldBytes(const Phases &phases, bool reloads) {
  int64_t most = 0;
  for (Operation *collective : phases.getCollectives())
    most = std::max(most, Holding(collective, phases, reloads).bytes);
  return most;
}

} // namespace kernelfuse::plan
