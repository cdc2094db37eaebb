// The evaluator's loads, stores, gathers and scatters: when each is made, and with which others.

#include "Evaluator.h"
#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Dialect/Plan/IR/Holding.h"
#include "kernelfuse/Target/ParameterLayout.h"

using namespace mlir;

namespace kernelfuse::schedule {

/// This many views are loaded together, so that their latencies overlap.
static constexpr size_t loadsAtOnce = 8;

void Evaluator::runIndexed(Operation *op) {
  plan::Indexed access = *plan::getIndexed(op);
  auto scatter = dyn_cast<plan::ScatterOp>(op);
  if (scatter && transfers.canAppend(scatter))
    return transfers.append(scatter, getAll(scatter.getValue(), op), getAll(access.offset, op),
                            getAll(access.condition, op));
  bool perLine = phases.isPerLine(op);
  Int takesPart = scatter && perLine ? storesLines : e.boolean(true);
  SmallVector<Cursor::Piece> pieces;
  if (cursor.tile.movesRows() && !access.row.empty())
    pieces = cursor.getPieces(perLine);
  else
    for (int element = 0; element < count(op); ++element)
      pieces.push_back(
          {{element},
           (perLine ? cursor.hasLine : cursor.isValid(element / cursor.tile.columns)).toWidth(32),
           false,
           true});

  Values loaded(count(op));
  for (const Cursor::Piece &piece : pieces) {
    // Within a run, the element before is valid if this one is.
    if (int at = piece.elements.front(); !scatter && piece.elements.size() == 1 && !perLine &&
                                         !cursor.tile.across && !cursor.tile.peeled &&
                                         at % cursor.tile.run > 0 && repeats(access.offset, at) &&
                                         repeats(access.condition, at)) {
      loaded[at] = loaded[at - 1];
      continue;
    }
    auto atFirst = [&](Value value) { return e(get(value, piece.elements.front())); };
    Int address = atFirst(access.address) + atFirst(access.offset) * getByteSize(access.element);
    Int wanted = e.select(atFirst(access.condition) & takesPart, piece.count, e.i32(0));
    if (!scatter) {
      SmallVector<Type> types(piece.elements.size(), access.element);
      auto load =
          block::LoadOp::create(e, types, address, e.i64(1), wanted, /*from=*/Value(), piece.vector,
                                piece.whole, /*constant=*/true, /*once=*/false);
      for (auto [element, value] : llvm::zip_equal(piece.elements, load.getValues()))
        loaded[element] = value;
    } else if (scatter.getCombiner()) {
      e.ifThen(wanted > 0, [&] {
        block::UpdateOp::create(e, *scatter.getCombiner(), e.toBits(atFirst(scatter.getValue())),
                                address);
      });
    } else {
      Values stored = llvm::map_to_vector(
          piece.elements, [&](int element) { return get(scatter.getValue(), element); });
      block::StoreOp::create(e, stored, address, e.i64(1), wanted, /*from=*/Value(), piece.vector,
                             piece.whole,
                             /*once=*/false);
    }
  }
  if (!scatter)
    values[op->getResult(0)] = std::move(loaded);
}

/// The ops among `ops` that do the same to the chunk of components that `op` accesses.
template <typename Op>
static SmallVector<Op> findChunk(Op op, ArrayRef<Operation *> ops) {
  SmallVector<Op> found;
  for (Operation *other : op.getComponent() ? ops : ArrayRef<Operation *>())
    if (auto access = dyn_cast<Op>(other);
        access && op.getComponent()->sharesChunk(access.getComponentAttr()))
      found.push_back(access);
  return found;
}

void Evaluator::runStore(plan::StoreOp store, ArrayRef<Operation *> later) {
  bool perLine = phases.isPerLine(store.getOperation());
  auto emit = [&](plan::StoreOp op, ArrayRef<Values> components) {
    if (phases.isPerLine(op.getOperation()))
      return transfers.store(op, components, /*perLine=*/true, /*once=*/false, storesLines);
    transfers.store(op, components, /*perLine=*/false, isTouchedOnce(op), e.boolean(true));
  };
  size_t chunk = cursor.getChunk(*plan::getView(store));
  if (chunk == 1)
    return emit(store, getAll(store.getValue(), store));
  waiting.push_back(store);
  if (!findChunk(store, later).empty())
    return;
  SmallVector<plan::StoreOp> parts = findChunk(store, waiting);
  llvm::erase_if(waiting, [&](Operation *op) { return llvm::is_contained(parts, op); });
  SmallVector<Values> components(chunk);
  for (plan::StoreOp part : parts)
    if (phases.isPerLine(part.getOperation()) == perLine)
      components[part.getComponent()->getIndex() % chunk] = getAll(part.getValue(), part);
  if (llvm::none_of(components, std::mem_fn(&Values::empty)))
    return emit(store, components);
  for (plan::StoreOp part : parts)
    emit(part, getAll(part.getValue(), part));
}

/// Whether no other thread, and no later sweep, touches what the view does.
bool Evaluator::isTouchedOnce(Operation *op) const {
  bool sweepsAgain = walks && phases.size() > 1 && isa<plan::LoadOp>(op);
  plan::View view = *plan::getView(op);
  return !sweepsAgain && cursor.getChunk(view) == view.getPitch() && !view.isBroadcast() &&
         !view.hasMode(plan::AccessMode::Shifted) && !view.hasMode(plan::AccessMode::Covered);
}

void Evaluator::startLoads(ArrayRef<Operation *> ops) {
  if (cursor.fused.getSerial().empty())
    loadTogether(ops, e.i64(0), /*isLastLook=*/!schedule.getReloads());
}

void Evaluator::loadTogether(ArrayRef<Operation *> ops, Int shift, bool isLastLook) {
  // Loads never move up past a collective, across which they would hold registers, but for those
  // that share a chunk.
  SmallVector<plan::LoadOp> loads;
  SmallVector<SmallVector<plan::LoadOp>> sharers;
  for (Operation *op : ops) {
    if (auto load = dyn_cast<plan::LoadOp>(op); load && !started.contains(load)) {
      loads.push_back(load);
      sharers.push_back(cursor.getChunk(*plan::getView(load)) > 1
                            ? findChunk(load, ops)
                            : SmallVector<plan::LoadOp>{load});
      started.insert_range(sharers.back());
    }
    if (loads.size() == loadsAtOnce || isa<plan::CollectiveOpInterface>(op))
      break;
  }
  // A buffer still has what is loaded again.
  if (shift.getConstant())
    transfers.stageIn(loads, schedule.getStreamsLoads());
  for (auto [load, its] : llvm::zip_equal(loads, sharers)) {
    SmallVector<Values, 1> components =
        transfers.load(load, phases.isPerLine(load.getOperation()),
                       isLastLook && schedule.getStreamsLoads() && isTouchedOnce(load), shift);
    for (plan::LoadOp sharer : its) {
      plan::ComponentAttr component = sharer.getComponentAttr();
      values[sharer] = components[component ? component.getIndex() % components.size() : 0];
    }
  }
}

/// After a collective's wait, loads and computes again what is cheaper than to hold. A hidden zero
/// keeps the compilers from seeing that they had it already.
void Evaluator::redo(ArrayRef<Operation *> earlier, Operation *collective) {
  // There are registers for what some collective has to hold anyway.
  if (!schedule.getReloads() || plan::Holding(collective, phases, /*reloads=*/false).bytes <=
                                    plan::getMostHeldBytes(phases, /*reloads=*/true))
    return;
  plan::Holding holding(collective, phases, /*reloads=*/true);
  auto ops =
      llvm::filter_to_vector(earlier, [&](Operation *op) { return holding.redone.contains(op); });
  Int zero = e(block::ZeroOp::create(e));
  SetVector<Value> held;
  for (Operation *op : ops)
    for (Value value : op->getOperands())
      if (!phases.isPerLine(value) && !holding.redone.contains(value.getDefiningOp()))
        held.insert(value);
  for (Value value : held)
    for (Value &element : values[value]) {
      Int bits = e.toBits(element);
      element = e.fromBits(bits ^ zero.toWidth(Value(bits).getType().getIntOrFloatBitWidth()),
                           element.getType());
    }
  for (auto [position, op] : llvm::enumerate(ops)) {
    if (!isa<plan::LoadOp>(op))
      runScalar(op);
    else if (!started.contains(op))
      // The factor keeps the alignment known.
      loadTogether(ArrayRef(ops).drop_front(position), zero.toWidth(64) * vectorBytes,
                   collective == phases.getCollectives().back());
    started.erase(op);
  }
}

} // namespace kernelfuse::schedule
