// What in a fused region is the same along a line, and in how many sweeps a line can be done.

#include "kernelfuse/Dialect/Plan/IR/Phases.h"

#include "kernelfuse/Dialect/Plan/IR/Folding.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelfuse::plan {

/// Whether the op must sweep backwards, if its direction matters.
static std::optional<bool> getDirection(Operation *op) {
  if (auto scan = dyn_cast<ScanOp>(op))
    return scan.getReverse();
  if (auto reduce = dyn_cast<ReduceOp>(op); reduce && !reduce.getCommutes())
    return false;
  return std::nullopt;
}

bool Phases::isPerLine(Value value) const {
  return value.getParentBlock() != body || isPerLine(value.getDefiningOp());
}

bool Phases::findPerLine(Operation *op, ArrayRef<int64_t> axisList) const {
  if (isa<CollectiveOpInterface>(op))
    return isa<ReduceOp>(op);
  if (std::optional<unsigned> dimension = getIndexedDimension(op))
    return !llvm::is_contained(axisList, *dimension);
  if (std::optional<View> view = getView(op))
    if (!llvm::all_of(axisList,
                      [&](int64_t axis) { return isConstantZero(view->strides[axis].get()); }))
      return false;
  return llvm::all_of(getUsedValues(op), [&](Value value) { return isPerLine(value); });
}

Phases::Phases(FusedOp fused) : body(fused.getBody()), axes(fused.getAxes().size()) {
  for (int64_t d = 0; d < std::ssize(fused.getSizes()); ++d)
    if (!llvm::is_contained(fused.getAxes(), d) && !llvm::is_contained(fused.getSerial(), d))
      lineDimensions.push_back(d);
  for (Operation &op : *body)
    if (isa<CollectiveOpInterface>(op))
      collectives.push_back(&op);

  // A walk keeps carries for each turn of a serial loop, and no totals.
  keepsCarries =
      fused.getSerial().empty() || (fused.hasComponents() && fused.getOps<ReduceOp>().empty() &&
                                    llvm::all_of(fused.getSerial(), [&](int64_t d) {
                                      return matchPattern(fused.getSizes()[d], m_Constant());
                                    }));

  // Nor can a scan start from what the loop makes in each tile.
  Folding folding(*body, fused.getSerial());
  for (ScanOp scan : fused.getOps<ScanOp>())
    keepsCarries &= llvm::none_of(scan.getInit(), [&](Value first) {
      Operation *source = first.getDefiningOp();
      return isa_and_present<FoldOp>(source) || folding.isAfterLoop(source);
    });

  DenseMap<int, bool> directions;
  for (Operation &op : *body) {
    int phase = 0;
    for (Value value : getUsedValues(&op))
      if (Operation *source = value.getDefiningOp(); source && source->getBlock() == body)
        phase = std::max(phase, phases[source] + isa<ReduceOp>(source));
    if (std::optional<bool> reverse = getDirection(&op)) {
      (*reverse ? backwards : forwards) = true;
      while (directions.try_emplace(phase, *reverse).first->second != *reverse)
        ++phase;
    }
    phases[&op] = phase;
    if (findPerLine(&op, fused.getAxes()))
      perLine.insert(&op);
    if (!isPerLine(&op) || isa<ReduceOp>(op))
      count = std::max(count, phase + 1);
  }
  // Earlier phases must leave an argument as it is for the later ones to read.
  for (StoreOp store : body->getOps<StoreOp>())
    if (store.getAliased())
      phases[store] = count - 1;
}

bool Phases::storesPerLine() const {
  return llvm::any_of(*body, [&](Operation &op) { return isStore(&op) && isPerLine(&op); });
}

bool Phases::onlyCommutes() const { return !collectives.empty() && !forwards && !backwards; }

bool Phases::allows(ScheduleKind kind) const {
  switch (kind) {
  case ScheduleKind::Pointwise:
    return collectives.empty();
  case ScheduleKind::Row:
    return true;
  case ScheduleKind::Walk:
    return !mixesDirections() && keepsCarries;
  case ScheduleKind::LookBack:
    return count == 1;
  case ScheduleKind::Loop:
    return false;
  }
  llvm_unreachable("every schedule is handled");
}

Operations Phases::getGoals(int phase) const {
  Operations goals;
  for (Operation &op : *body) {
    // A store per line is made as soon as the phase that it waits for ends.
    int due = isStore(&op) && isPerLine(&op) ? std::max(getPhase(&op) - 1, 0) : getPhase(&op);
    if ((isStore(&op) || isa<ReduceOp>(op)) && due == phase)
      goals.push_back(&op);
  }
  return goals;
}

Operations Phases::getSlice(ArrayRef<Operation *> goals,
                            function_ref<bool(Operation *)> isKnown) const {
  DenseSet<Operation *> needed(goals.begin(), goals.end());
  Operations slice;
  for (Operation &op : llvm::reverse(*body)) {
    if (!needed.contains(&op) || isKnown(&op))
      continue;
    slice.push_back(&op);
    for (Value value : getUsedValues(&op))
      needed.insert(value.getDefiningOp());
  }
  std::ranges::reverse(slice);
  return slice;
}

SmallVector<Operations> Phases::getSweeps() const {
  SmallVector<Operations> sweeps;
  DenseSet<Operation *> done;
  for (int phase = 0; phase < count; ++phase) {
    sweeps.push_back(getSlice(getGoals(phase),
                              [&](Operation *op) { return isPerLine(op) && done.contains(op); }));
    done.insert_range(sweeps.back());
  }
  return sweeps;
}

} // namespace kernelfuse::plan
