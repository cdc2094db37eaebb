// Runs the ops of a fused region on all the elements that one thread holds.

#include "Evaluator.h"

#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace kernelfuse::schedule {

/// This many views are loaded together, so that their latencies overlap.
static constexpr size_t loadsAtOnce = 8;

Evaluator::Evaluator(Cursor &cursor, const plan::Phases &phases, plan::ScheduleKind kind)
    : storesLines(cursor.isLeader()), cursor(cursor), e(cursor.e), phases(phases), kind(kind) {}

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
          found == lookBacks.end() ? std::nullopt : std::optional(found->second)};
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

void Evaluator::runScan(plan::ScanOp scan, ArrayRef<Operation *> later) {
  bool walks = kind == plan::ScheduleKind::Walk;
  plan::ReduceOp twin = walks ? nullptr : findTwin(scan, later);
  if (twin && !llvm::all_of(twin.getIdentity(), [&](Value value) {
        return values.contains(value) || value.getParentBlock() != scan->getBlock();
      }))
    twin = nullptr;
  States states =
      twin ? getMaskedStates(twin) : getStates(scan.getInputs(), cursor.tile.getElements());
  SmallVector<Maybe> carried = walks ? carries[scan] : getFirstCarries(scan);
  getCollective(scan, scan.getCombinerAttr(), scan.getReverse() != phases.isReverse())
      .scan(states, carried, scan.getExclusive());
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

void Evaluator::runScalar(Operation *op) {
  SetVector<Value> used = getUsedValues(op);
  States results;
  for (int element = 0; element < count(op); ++element) {
    IRMapping mapping;
    for (Value value : used)
      mapping.map(value, get(value, element));
    results.emplace_back(e.clone(*op, mapping)->getResults());
  }
  setStates(op->getResults(), results);
}

void Evaluator::runIndexed(Operation *op) {
  auto gather = dyn_cast<plan::GatherOp>(op);
  // Both ops end with the address, the offset and the condition.
  ValueRange where = op->getOperands().take_back(3);
  Type type = gather ? gather.getType() : op->getOperand(0).getType();
  Values loaded;
  for (int element = 0; element < count(op); ++element) {
    Int present = gather ? cursor.hasLine : storesLines;
    if (!phases.isPerLine(op))
      present = cursor.isValid(element / cursor.tile.getColumns());
    Int address = e(get(where[0], element)) + e(get(where[1], element)) * getByteSize(type);
    Int wanted = (e(get(where[2], element)) & present).toWidth(32);
    if (gather)
      loaded.push_back(block::LoadOp::create(e, type, address, e.i64(1), wanted, /*vector=*/false,
                                             /*whole=*/true,
                                             /*constant=*/true, /*once=*/false)
                           .getResult(0));
    else
      block::StoreOp::create(e, get(op->getOperand(0), element), address, e.i64(1), wanted,
                             /*vector=*/false,
                             /*whole=*/true, /*once=*/false);
  }
  if (gather)
    values[gather] = std::move(loaded);
}

/// Whether no other thread, and no later sweep, touches what the view does.
bool Evaluator::isTouchedOnce(Operation *op) const {
  bool sweepsAgain = kind == plan::ScheduleKind::Walk && phases.size() > 1 && isa<plan::LoadOp>(op);
  return !sweepsAgain &&
         llvm::none_of(plan::getView(op)->strides.getAsOperandRange(), plan::isConstantZero);
}

void Evaluator::runOne(Operation *op, ArrayRef<Operation *> later) {
  e.setLoc(op->getLoc());
  int columns = cursor.tile.getColumns();
  if (auto store = dyn_cast<plan::StoreOp>(op)) {
    Values stored;
    for (int element = 0; element < count(op); ++element)
      stored.push_back(get(store.getValue(), element));
    if (phases.isPerLine(op))
      cursor.storePerLine(store, stored, storesLines);
    else
      cursor.access([&] {
        cursor.store(store, stored, isTouchedOnce(op));
        return Values();
      });
  } else if (auto index = dyn_cast<plan::IndexOp>(op)) {
    Values indices;
    for (int element = 0; element < count(op); ++element)
      indices.push_back(
          cursor.getIndex(index.getDimension(), element / columns, element % columns));
    values[index] = std::move(indices);
  } else if (auto scan = dyn_cast<plan::ScanOp>(op)) {
    runScan(scan, later);
  } else if (auto reduce = dyn_cast<plan::ReduceOp>(op)) {
    runReduce(reduce);
  } else if (isa<plan::GatherOp, plan::ScatterOp>(op)) {
    runIndexed(op);
  } else {
    runScalar(op);
  }
}

void Evaluator::startLoads(ArrayRef<Operation *> ops) {
  // Loads never move up past a collective, across which they would hold registers.
  SmallVector<plan::LoadOp> loads;
  for (Operation *op : ops) {
    if (auto load = dyn_cast<plan::LoadOp>(op))
      loads.push_back(load);
    if (loads.size() == loadsAtOnce || isa<plan::ScanOp, plan::ReduceOp>(op))
      break;
  }
  auto loadAll = [&] {
    Values all;
    for (plan::LoadOp load : loads)
      all.append(cursor.load(load, phases.isPerLine(load.getOperation()), isTouchedOnce(load)));
    return all;
  };
  bool areAllPerLine = llvm::all_of(loads, [&](Operation *load) { return phases.isPerLine(load); });
  Values loaded = areAllPerLine ? loadAll() : cursor.access(loadAll);
  ArrayRef<Value> rest = loaded;
  for (plan::LoadOp load : loads) {
    values[load].assign(rest.take_front(count(load)));
    rest = rest.drop_front(count(load));
    started.insert(load);
  }
}

void Evaluator::run(ArrayRef<Operation *> ops) {
  for (auto [position, op] : llvm::enumerate(ops)) {
    if (!isa<plan::LoadOp>(op)) {
      runOne(op, ops.drop_front(position + 1));
      continue;
    }
    if (!started.contains(op))
      startLoads(ops.drop_front(position));
    started.erase(op);
  }
}

} // namespace kernelfuse::schedule
