// Runs the ops of a fused region on all the elements that one thread holds.

#include "Evaluator.h"

#include "kernelfuse/Dialect/Block/IR/BlockOps.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelfuse::schedule {

/// This many elements are divided together, so that their latencies overlap.
static constexpr size_t divisionsAtOnce = 4;

Evaluator::Evaluator(Cursor &cursor, const plan::Phases &phases, plan::ScheduleAttr schedule)
    : storesLines(cursor.isLeader()), cursor(cursor), transfers(cursor), e(cursor.e),
      phases(phases), schedule(schedule),
      walks(schedule.getKind() == plan::ScheduleKind::Walk || schedule.getGrid() > 0) {}

int Evaluator::count(Operation *op) const {
  return phases.isPerLine(op) ? cursor.tile.columns : cursor.tile.getElements();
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
    states[element] = e.selectEach(cursor.isValid(element / cursor.tile.columns), states[element],
                                   identities[element]);
  return states;
}

/// In a peeled tile any run may be partial, but nearly all are whole.
States Evaluator::reduceInThread(plan::ReduceOp reduce) {
  Collective collective = getCollective(reduce);
  if (!cursor.tile.peeled)
    return collective.reduceInThread(getMaskedStates(reduce));
  States totals;
  for (int first = 0, run = cursor.tile.run; first < cursor.getRows(); first += run) {
    States own = getStates(reduce.getInputs(), first + run);
    own.erase(own.begin(), own.begin() + first);
    auto reduceSome = [&] {
      States some = own;
      for (auto [i, state] : llvm::enumerate(some))
        state = e.selectEach(cursor.isValid(first + static_cast<int>(i)), state,
                             getStates(reduce.getIdentity(), 1).front());
      return collective.reduceInThread(some).front();
    };
    totals.push_back(e.ifElse(
        cursor.isValid(first) & cursor.isValid(first + run - 1),
        [&] { return collective.reduceInThread(own).front(); }, reduceSome));
  }
  return collective.reduceInThread(totals);
}

Collective Evaluator::getCollective(plan::CollectiveOpInterface op, bool backward) {
  auto found = lookBacks.find(op);
  return {cursor, op.getCombinerAttr(), backward,
          found == lookBacks.end() ? std::nullopt : std::optional(found->second), rankInCluster};
}

SmallVector<Maybe> Evaluator::getFirstCarries(Operation *collective) {
  ValueRange first = cast<plan::CollectiveOpInterface>(collective).getFirst();
  SmallVector<Maybe> firsts;
  for (Values &state : getStates(first, cursor.tile.columns))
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
      getCollective(scan, scan.getReverse() != phases.isReverse())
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
  Collective collective = getCollective(reduce);
  States totals = reduce.getCommutes() ? reduceInThread(reduce)
                                       : collective.reduceInOrder(getMaskedStates(reduce));
  if (!walks)
    return setStates(reduce.getOutputs(),
                     reduce.getCommutes() ? collective.reduceAcrossThreads(totals) : totals);
  // Where the order is free, threads keep their own totals and synchronize only after the walk.
  for (auto [carry, total] : llvm::zip_equal(carries[reduce], totals))
    carry = collective.combine(carry, collective.always(total));
}

void Evaluator::finishWalk(plan::ReduceOp reduce) {
  States totals =
      llvm::map_to_vector<4>(carries[reduce], [](const Maybe &carry) { return carry.state; });
  if (reduce.getCommutes())
    totals = getCollective(reduce).reduceAcrossThreads(totals);
  setStates(reduce.getOutputs(), totals);
}

/// As a tree, first in the thread. Only the first component's total is in order, and is used.
void Evaluator::runFoldInLanes(plan::FoldOp fold) {
  int columns = cursor.tile.columns;
  int64_t lanes = *e(cursor.fused.getSizes().back()).getConstant() / columns;
  States states = getStates(fold.getInputs(), count(fold));
  for (int first = 0; first < count(fold); first += columns) {
    MutableArrayRef<Values> row = MutableArrayRef(states).slice(first, columns);
    for (int distance = 1; distance < columns; distance *= 2)
      for (int column = 0; column < columns; column += 2 * distance)
        row[column] = e.combine(fold.getCombinerAttr(), row[column], row[column + distance]);
    Values total = row.front();
    for (int distance = 1; distance < lanes; distance *= 2)
      total = e.combine(
          fold.getCombinerAttr(), total,
          block::ShuffleOp::create(e, fold.getResultTypes(), total, cursor.laneInWarp ^ distance)
              .getResult());
    std::ranges::fill(row, total);
  }
  setStates(fold.getOutputs(), states);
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

Values Evaluator::getAll(Value value, Operation *user) const {
  return llvm::map_to_vector(llvm::seq(count(user)),
                             [&](int element) { return get(value, element); });
}

void Evaluator::runOne(Operation *op, ArrayRef<Operation *> earlier, ArrayRef<Operation *> later) {
  e.setLoc(op->getLoc());
  if (auto store = dyn_cast<plan::StoreOp>(op)) {
    runStore(store, later);
  } else if (auto index = dyn_cast<plan::IndexOp>(op)) {
    for (Values &indices = values[index] = {}; int element : llvm::seq(count(op)))
      indices.push_back(cursor.getIndex(index.getDimension(), element));
  } else if (auto bound = dyn_cast<plan::WithinOp>(op)) {
    for (Values &tests = values[bound] = {}; int element : llvm::seq(count(op)))
      tests.push_back(cursor.isWithin(bound, element));
  } else if (auto scan = dyn_cast<plan::ScanOp>(op)) {
    runScan(scan, earlier, later);
  } else if (auto reduce = dyn_cast<plan::ReduceOp>(op)) {
    // A twin is known already, and a walk's threads synchronize only at its end.
    bool waits = !has(reduce) && (!walks || !reduce.getCommutes());
    runReduce(reduce);
    if (waits)
      redo(earlier, reduce);
  } else if (auto fold = dyn_cast<plan::FoldOp>(op)) {
    runFoldInLanes(fold);
  } else if (isa<plan::GatherOp, plan::ScatterOp>(op)) {
    runIndexed(op);
  } else if (isSlowDivision(op)) {
    runDivision(op);
  } else {
    runScalar(op);
  }
}

void Evaluator::run(ArrayRef<Operation *> ops) {
  if (cursor.fused.getSerial().empty())
    runInOrder(ops);
  else
    runWithLoop(ops);
}

void Evaluator::runInOrder(ArrayRef<Operation *> ops) {
  for (auto [position, op] : llvm::enumerate(ops)) {
    if (!isa<plan::LoadOp>(op)) {
      runOne(op, ops.take_front(position), ops.drop_front(position + 1));
      continue;
    }
    if (!started.contains(op))
      loadTogether(ops.drop_front(position), e.i64(0), /*isLastLook=*/!schedule.getReloads());
    started.erase(op);
  }
}

} // namespace kernelfuse::schedule
