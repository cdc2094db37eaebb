// Runs the ops of a fused region on all the elements that one thread holds.

#include "Evaluator.h"

#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Dialect/Plan/IR/Holding.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelfuse::schedule {

/// This many views are loaded together, and this many elements divided, so that their latencies
/// overlap.
static constexpr size_t loadsAtOnce = 8, divisionsAtOnce = 4;

Evaluator::Evaluator(Cursor &cursor, const plan::Phases &phases, plan::ScheduleAttr schedule)
    : storesLines(cursor.isLeader()), cursor(cursor), transfers(cursor), e(cursor.e),
      phases(phases), schedule(schedule), kind(schedule.getKind()) {}

int Evaluator::count(Operation *op) const {
  return phases.isPerLine(op) ? cursor.tile.getColumns() : cursor.tile.getElements();
}

Value Evaluator::get(Value value, int element) const {
  auto found = values.find(value);
  return found == values.end() ? value : found->second[element % found->second.size()];
}

States Evaluator::getStates(ValueRange operands, int count) const {
  States states(count);
  for (int element = 0; element < count; ++element)
    for (Value operand : operands)
      states[element].push_back(get(operand, element));
  return states;
}

void Evaluator::setStates(ValueRange results, const States &states) {
  for (auto [number, result] : llvm::enumerate(results))
    values[result] = llvm::map_to_vector(
        states, [number = number](const Values &state) { return state[number]; });
}

States Evaluator::getMaskedStates(plan::ReduceOp reduce) {
  int elements = cursor.tile.getElements();
  States states = getStates(reduce.getInputs(), elements),
         identities = getStates(reduce.getIdentity(), elements);
  for (int element = 0; element < elements; ++element)
    states[element] = e.selectEach(cursor.isValid(element / cursor.tile.getColumns()),
                                   states[element], identities[element]);
  return states;
}

Collective Evaluator::getCollective(Operation *op, FlatSymbolRefAttr combiner, bool backward) {
  auto found = lookBacks.find(op);
  return {cursor, combiner, backward,
          found == lookBacks.end() ? std::nullopt : std::optional(found->second), rankInCluster};
}

SmallVector<Maybe> Evaluator::getFirstCarries(Operation *collective) {
  auto scan = dyn_cast<plan::ScanOp>(collective);
  ValueRange first = scan ? scan.getInit() : cast<plan::ReduceOp>(collective).getIdentity();
  SmallVector<Maybe> firsts;
  for (Values &state : getStates(first, cursor.tile.getColumns()))
    firsts.push_back(
        {first.empty() ? e.zeros(collective->getResultTypes()) : state, e.boolean(!first.empty())});
  return firsts;
}

/// A later reduction whose result is the scan's total, as a compaction's count is.
static plan::ReduceOp findTwin(plan::ScanOp scan, ArrayRef<Operation *> later) {
  for (Operation *op : later)
    if (auto reduce = dyn_cast<plan::ReduceOp>(op))
      if (reduce.getCombiner() == scan.getCombiner() &&
          llvm::equal(reduce.getInputs(), scan.getInputs()) && !scan.getReverse() &&
          (scan.getInit().empty() || llvm::equal(scan.getInit(), reduce.getIdentity())))
        return reduce;
  return nullptr;
}

void Evaluator::runScan(plan::ScanOp scan, ArrayRef<Operation *> earlier,
                        ArrayRef<Operation *> later) {
  bool walks = kind == plan::ScheduleKind::Walk;
  plan::ReduceOp twin = walks ? nullptr : findTwin(scan, later);
  if (twin && !llvm::all_of(twin.getIdentity(), [&](Value value) {
        return values.contains(value) || value.getParentBlock() != scan->getBlock();
      }))
    twin = nullptr;
  auto getElements = [&] {
    States states = getStates(scan.getInputs(), cursor.tile.getElements());
    // An append takes a warp's last count for its end, even past the line's.
    for (int row = 0; scan.getCounts() && row < cursor.getRows(); ++row)
      states[row][0] = e.select(cursor.isValid(row), states[row][0], e.i32(0));
    return states;
  };
  SmallVector<Maybe> carried = walks ? carries[scan] : getFirstCarries(scan);
  States states =
      getCollective(scan, scan.getCombinerAttr(), scan.getReverse() != phases.isReverse())
          .scan(twin && !scan.getCounts() ? getMaskedStates(twin) : getElements(), carried,
                scan.getExclusive(), [&] { return redo(earlier, scan), getElements(); });
  setStates(scan.getOutputs(), states);
  if (twin)
    setStates(twin.getOutputs(),
              llvm::map_to_vector<4>(carried, [](const Maybe &total) { return total.state; }));
  carries[scan] = std::move(carried);
}

void Evaluator::runReduce(plan::ReduceOp reduce) {
  if (has(reduce))
    return;
  Collective collective = getCollective(reduce, reduce.getCombinerAttr());
  States states = getMaskedStates(reduce);
  States totals =
      reduce.getCommutes() ? collective.reduceInThread(states) : collective.reduceInOrder(states);
  if (kind != plan::ScheduleKind::Walk)
    return setStates(reduce.getOutputs(),
                     reduce.getCommutes() ? collective.reduceAcrossThreads(totals) : totals);
  // Where the order is free, threads keep their own totals and meet only after the walk.
  for (auto [carry, total] : llvm::zip_equal(carries[reduce], totals))
    carry = collective.combine(carry, collective.always(total));
}

void Evaluator::finishWalk(plan::ReduceOp reduce) {
  States totals =
      llvm::map_to_vector<4>(carries[reduce], [](const Maybe &carry) { return carry.state; });
  if (reduce.getCommutes())
    totals = getCollective(reduce, reduce.getCombinerAttr()).reduceAcrossThreads(totals);
  setStates(reduce.getOutputs(), totals);
}

/// LLVM would sink a sum over components down to its store, and keep all their terms until then.
void Evaluator::settle(ArrayRef<Operation *> earlier, Operation *collective) {
  auto isLater = [&](Operation *user) {
    return collective->isBeforeInBlock(collective->getBlock()->findAncestorOpInBlock(*user));
  };
  for (Operation *op : llvm::reverse(earlier)) {
    if (isa<plan::ScanOp, plan::ReduceOp>(op))
      break;
    for (Value result : op->getResults())
      if (!isa<plan::LoadOp, plan::IndexOp>(op) && !phases.isPerLine(op) &&
          llvm::any_of(result.getUsers(), isLater))
        block::SettleOp::create(e, values[result]);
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

/// Whether the op is an exact division of f32, and no mere multiplication.
static bool isSlowDivision(Operation *op) {
  auto division = dyn_cast<arith::DivFOp>(op);
  APFloat divisor(0.0F);
  return division && division.getType().isF32() &&
         division.getFastmath() == arith::FastMathFlags::none &&
         !(matchPattern(division.getRhs(), m_ConstantFloat(&divisor)) &&
           divisor.getExactInverse(nullptr));
}

void Evaluator::runDivision(Operation *op) {
  Values dividends, divisors, quotients;
  SmallVector<size_t> places;
  for (int element = 0; element < count(op); ++element) {
    if (element == 0 || !repeats(op->getOperand(0), element) ||
        !repeats(op->getOperand(1), element)) {
      dividends.push_back(get(op->getOperand(0), element));
      divisors.push_back(get(op->getOperand(1), element));
    }
    places.push_back(divisors.size() - 1);
  }
  // A reciprocal takes half the registers.
  size_t atOnce = divisionsAtOnce * (matchPattern(op->getOperand(0), m_OneFloat()) ? 2 : 1);
  for (size_t first = 0; first < divisors.size(); first += atOnce) {
    auto take = [&](ValueRange all) { return all.drop_front(first).take_front(atOnce); };
    auto divide =
        block::DivideOp::create(e, take(divisors).getTypes(), take(dividends), take(divisors));
    llvm::append_range(quotients, divide.getQuotients());
  }
  values[op->getResult(0)] = llvm::map_to_vector(places, [&](size_t at) { return quotients[at]; });
}

void Evaluator::runScalar(Operation *op) {
  SetVector<Value> used = getUsedValues(op);
  States results;
  for (int element = 0; element < count(op); ++element) {
    if (element > 0 && llvm::all_of(used, [&](Value value) { return repeats(value, element); })) {
      results.push_back(Values(results.back()));
      continue;
    }
    IRMapping mapping;
    for (Value value : used)
      mapping.map(value, get(value, element));
    results.emplace_back(e.clone(*op, mapping)->getResults());
  }
  setStates(op->getResults(), results);
}

void Evaluator::runIndexed(Operation *op) {
  plan::Indexed access = *plan::getIndexed(op);
  auto scatter = dyn_cast<plan::ScatterOp>(op);
  if (scatter && transfers.canAppend(scatter))
    return transfers.append(scatter, getAll(scatter.getValue(), op), getAll(access.offset, op),
                            getAll(access.condition, op), schedule.getStreamsStores());
  bool perLine = phases.isPerLine(op);
  Int takesPart = scatter && perLine ? storesLines : e.boolean(true);
  SmallVector<Cursor::Piece> pieces;
  if (cursor.tile.getVector() && !access.row.empty())
    pieces = cursor.getPieces(perLine);
  else
    for (int element = 0; element < count(op); ++element)
      pieces.push_back(
          {{element},
           (perLine ? cursor.hasLine : cursor.isValid(element / cursor.tile.getColumns()))
               .toWidth(32),
           false,
           true});

  Values loaded(count(op));
  for (const Cursor::Piece &piece : pieces) {
    // Within a run, the element before is valid if this one is.
    if (int at = piece.elements.front();
        !scatter && piece.elements.size() == 1 && !perLine && !cursor.tile.getAcross() &&
        at % cursor.tile.getRun() > 0 && repeats(access.offset, at) &&
        repeats(access.condition, at)) {
      loaded[at] = loaded[at - 1];
      continue;
    }
    auto atFirst = [&](Value value) { return e(get(value, piece.elements.front())); };
    Int address = atFirst(access.address) + atFirst(access.offset) * getByteSize(access.element);
    Int wanted = e.select(atFirst(access.condition) & takesPart, piece.count, e.i32(0));
    if (!scatter) {
      SmallVector<Type> types(piece.elements.size(), access.element);
      auto load = block::LoadOp::create(e, types, address, e.i64(1), wanted, piece.vector,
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
      block::StoreOp::create(e, stored, address, e.i64(1), wanted, piece.vector, piece.whole,
                             /*once=*/false);
    }
  }
  if (!scatter)
    values[op->getResult(0)] = std::move(loaded);
}

Values Evaluator::getAll(Value value, Operation *user) const {
  return llvm::map_to_vector(llvm::seq(count(user)),
                             [&](int element) { return get(value, element); });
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
    transfers.store(op, components, /*perLine=*/false,
                    schedule.getStreamsStores() && isTouchedOnce(op), e.boolean(true));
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
  bool sweepsAgain = kind == plan::ScheduleKind::Walk && phases.size() > 1 && isa<plan::LoadOp>(op);
  plan::View view = *plan::getView(op);
  return !sweepsAgain && cursor.getChunk(view) == view.getPitch() &&
         llvm::none_of(view.strides.getAsOperandRange(), plan::isConstantZero);
}

void Evaluator::runOne(Operation *op, ArrayRef<Operation *> earlier, ArrayRef<Operation *> later) {
  e.setLoc(op->getLoc());
  int columns = cursor.tile.getColumns();
  if (auto store = dyn_cast<plan::StoreOp>(op)) {
    runStore(store, later);
  } else if (auto index = dyn_cast<plan::IndexOp>(op)) {
    Values indices;
    for (int element = 0; element < count(op); ++element)
      indices.push_back(
          cursor.getIndex(index.getDimension(), element / columns, element % columns));
    values[index] = std::move(indices);
  } else if (auto scan = dyn_cast<plan::ScanOp>(op)) {
    runScan(scan, earlier, later);
  } else if (auto reduce = dyn_cast<plan::ReduceOp>(op)) {
    // A twin is known already, and a walk's threads meet only at its end.
    bool waits = !has(reduce) && !(kind == plan::ScheduleKind::Walk && reduce.getCommutes());
    runReduce(reduce);
    if (waits)
      redo(earlier, reduce);
  } else if (isa<plan::GatherOp, plan::ScatterOp>(op)) {
    runIndexed(op);
  } else if (isSlowDivision(op)) {
    runDivision(op);
  } else {
    runScalar(op);
  }
}

void Evaluator::startLoads(ArrayRef<Operation *> ops) {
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
    if (loads.size() == loadsAtOnce || isa<plan::ScanOp, plan::ReduceOp>(op))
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

void Evaluator::run(ArrayRef<Operation *> ops) {
  for (auto [position, op] : llvm::enumerate(ops)) {
    if (isa<plan::ScanOp, plan::ReduceOp>(op) &&
        cast<plan::FusedOp>(op->getParentOp()).getUnrolled())
      settle(ops.take_front(position), op);
    if (!isa<plan::LoadOp>(op)) {
      runOne(op, ops.take_front(position), ops.drop_front(position + 1));
      continue;
    }
    if (!started.contains(op))
      startLoads(ops.drop_front(position));
    started.erase(op);
  }
}

} // namespace kernelfuse::schedule
