// Sorts the ops that some goals need into nests of loops, and emits those.

#include "Tile.h"

#include "llvm/ADT/TypeSwitch.h"

#include <map>

using namespace mlir;

namespace kernelfuse::cpu {

/// A total or an exchange needs a whole nest before it, and so starts a level. Within a level
/// dimensions only grow, so the nests with fewer come first.
class Tile::Nests {
public:
  Nests(Tile &tile, ArrayRef<Goal> goals);
  void emit();

private:
  using Place = std::tuple<int, int, Dims>;
  struct Nest {
    Operations ops;
    SmallVector<const Goal *> goals;
  };
  Place locate(int level, Dims dims) const {
    return {level, llvm::popcount(dims & tile.looped), dims & tile.looped};
  }
  /// The first level that can use the value, or all of it.
  int findLevel(Value value, bool needsAll) const;
  int findLevel(ValueRange values) const;
  void use(Value value, Place place, bool needsAll);
  void placeOp(Operation *op);
  void placeGoals(ArrayRef<Goal> goals);
  void emit(Dims dims, const Nest &nest);

  Tile &tile;
  std::map<Place, Nest> nests;
  DenseMap<Operation *, Place> places;
  /// The values that go from one nest to another.
  SetVector<Value> crossing;
  /// For what is held, the last place that reads it, and whether that reads other points.
  DenseMap<Operation *, std::pair<Place, bool>> lastReads;
};

int Tile::Nests::findLevel(Value value, bool needsAll) const {
  auto found = places.find(value.getDefiningOp());
  return found == places.end()
             ? 0
             : std::get<0>(found->second) + (needsAll || isa<plan::TotalOp>(found->first));
}

int Tile::Nests::findLevel(ValueRange values) const {
  int level = 0;
  for (Value value : values)
    level = std::max(level, findLevel(value, /*needsAll=*/false));
  return level;
}

void Tile::Nests::use(Value value, Place place, bool needsAll) {
  Operation *source = value.getDefiningOp();
  if (auto found = places.find(source); found != places.end() && found->second != place)
    crossing.insert(value);
  lastReads[source] = std::max(lastReads[source], std::pair(place, needsAll));
}

/// The operands that an op needs at other points than its own, or before its nest.
static ValueRange getWholeOperands(Operation *op) {
  if (auto total = dyn_cast<plan::TotalOp>(op))
    return total.getIdentity();
  return op->getOperands().take_front(isa<plan::ExchangeOp>(op));
}

/// Accesses find their bounds for themselves.
static SetVector<Value> getNeeds(Operation *op) {
  return isa<plan::LoadOp>(op) ? SetVector<Value>() : getUsedValues(op);
}

void Tile::Nests::placeOp(Operation *op) {
  SetVector<Value> needs = getNeeds(op);
  int level = findLevel(needs.getArrayRef());
  for (Value value : getWholeOperands(op))
    level = std::max(level, findLevel(value, /*needsAll=*/true));
  Place place = locate(level, tile.variance.getWorkDims(op));
  for (Value value : needs)
    use(value, place, llvm::is_contained(getWholeOperands(op), value));
  places[op] = place;
  nests[place].ops.push_back(op);
}

/// A state is overwritten in place, once nothing reads it any more. States of one shape may swap,
/// so they share a nest. Only states with more dimensions can follow from them.
void Tile::Nests::placeGoals(ArrayRef<Goal> goals) {
  auto put = [&](const Goal &goal, Place place) {
    for (Value value : goal.needs)
      use(value, place, /*needsAll=*/false);
    nests[place].goals.push_back(&goal);
  };
  std::map<Place, SmallVector<const Goal *>> advances;
  for (const Goal &goal : goals)
    if (isa_and_present<plan::CarryOp>(goal.subject))
      advances[locate(0, goal.dims)].push_back(&goal);
    else
      put(goal, locate(findLevel(goal.needs), goal.dims));
  for (const auto &[earliest, alike] : llvm::reverse(advances)) {
    Place place = earliest;
    int &level = std::get<0>(place);
    for (const Goal *goal : alike) {
      level = std::max(level, findLevel(goal->needs));
      while (lastReads.lookup(goal->subject) > std::pair(place, false))
        ++level;
    }
    for (const Goal *goal : alike)
      put(*goal, place);
  }
}

Tile::Nests::Nests(Tile &tile, ArrayRef<Goal> goals) : tile(tile) {
  for (Operation *op : tile.getSlice(goals))
    if (!tile.isRepeated(op))
      placeOp(op);
  placeGoals(goals);
}

void Tile::Nests::emit(Dims dims, const Nest &nest) {
  DenseMap<Operation *, Sum> sums;
  for (Operation *op : nest.ops)
    if (auto total = dyn_cast<plan::TotalOp>(op)) {
      sums[op] = tile.createSum(total.getCombinerAttr(), op->getResultTypes(),
                                tile.variance.getDims(op), plan::toDims(total.getDimensions()));
      tile.run(tile.startSum(sums[op], total.getIdentity()));
    }
  DenseMap<Value, Buffer> made;
  for (Operation *op : nest.ops)
    for (Value result : op->getResults())
      if (crossing.contains(result) && !sums.contains(op))
        made[result] = tile.createBuffer(result.getType(), tile.variance.getDims(op));
  tile.forEachPoint(dims, [&] {
    IRMapping point;
    auto get = [&](ValueRange values) {
      return llvm::map_to_vector(values, [&](Value value) { return tile.get(value, point); });
    };
    for (Operation *op : nest.ops) {
      tile.e.setLoc(op->getLoc());
      if (auto total = dyn_cast<plan::TotalOp>(op)) {
        tile.add(sums[op], get(total.getInputs()));
        continue;
      }
      tile.evaluate(op, point);
      for (Value result : op->getResults())
        if (auto buffer = made.find(result); buffer != made.end())
          tile.write(buffer->second, point.lookup(result));
    }
    // A goal may overwrite what another one reads.
    auto operands =
        llvm::map_to_vector(nest.goals, [&](const Goal *goal) { return get(goal->needs); });
    for (auto [goal, own] : llvm::zip_equal(nest.goals, operands))
      goal->emit(own);
  });
  tile.held.insert_range(made);
  for (Operation *op : llvm::make_filter_range(nest.ops, llvm::IsaPred<plan::TotalOp>)) {
    tile.finish(sums[op]);
    tile.hold(op->getResults(), sums[op].totals);
  }
}

void Tile::Nests::emit() {
  for (const auto &[place, nest] : nests)
    emit(std::get<2>(place), nest);
  for (Operation *op : llvm::make_first_range(places))
    for (Value result : op->getResults())
      tile.held.erase(result);
}

bool Tile::isRepeated(Operation *op) const {
  auto load = dyn_cast<plan::LoadOp>(op);
  auto isExchanged = [](OpOperand &use) {
    return isa<plan::ExchangeOp>(use.getOwner()) && use.getOperandNumber() == 0;
  };
  return (isa<plan::IndexOp, plan::WithinOp, arith::ConstantOp>(op) ||
          (load && !load.getAliased())) &&
         llvm::none_of(op->getUses(), isExchanged);
}

Operations Tile::getSlice(ArrayRef<Goal> goals) const {
  DenseSet<Value> needed;
  for (const Goal &goal : goals)
    needed.insert_range(goal.needs);
  Operations slice;
  for (Operation &op : llvm::reverse(*variance.fused.getBody())) {
    if (llvm::none_of(op.getResults(),
                      [&](Value own) { return needed.contains(own) && !held.contains(own); }))
      continue;
    slice.push_back(&op);
    needed.insert_range(getNeeds(&op));
  }
  std::ranges::reverse(slice);
  return slice;
}

Value Tile::get(Value value, IRMapping &point) {
  if (value.getParentBlock() != fused.getBody() || point.contains(value))
    return point.lookupOrDefault(value);
  if (auto found = held.find(value); found != held.end())
    point.map(value, read(found->second).front());
  else
    evaluate(value.getDefiningOp(), point);
  return point.lookup(value);
}

Value Tile::exchange(plan::ExchangeOp op, IRMapping &point) {
  if (!held.contains(op.getSource()))
    return op.getSource();
  Buffer buffer = held.lookup(op.getSource());
  Value offsets;
  for (auto [d, index] : llvm::zip_equal(op.getDimensions(), op.getIndices())) {
    Int offset = e(get(index, point)).max(0).min(grid.getCapacity(d) - 1) *
                 std::exchange(buffer.strides[d], 0);
    buffer.hasLanes &= d != laneDimension;
    if (!isVector(offset))
      buffer.pointer = lanes.advance(buffer.pointer, buffer.element, offset);
    else
      offsets = offsets ? offset + e(offsets) : offset;
  }
  if (!offsets)
    return read(buffer).front();
  if (buffer.hasLanes)
    offsets = e(offsets) + lanes.number(64);
  return lanes.gather(buffer.element, locate(buffer), e(offsets), lanes.getActiveMask());
}

void Tile::evaluate(Operation *op, IRMapping &point) {
  auto give = [&](ValueRange values) { point.map(op->getResults(), values); };
  auto getAll = [&](ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) { return get(value, point); });
  };
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](plan::IndexOp own) { give(Value(getIndex(own.getDimension()))); })
      .Case([&](plan::WithinOp own) { give(isWithin(own)); })
      .Case([&](plan::LoadOp own) { give(load(own)); })
      .Case([&](plan::ExchangeOp own) { give(exchange(own, point)); })
      .Case([&](plan::ScanOp own) { give(scan(own, getAll(own.getInputs()))); })
      .Case([&](plan::GatherOp own) {
        Values operands = getAll({own.getOffset(), own.getCondition()});
        give(gather(own, operands[0], operands[1]));
      })
      .Default([&](Operation *) {
        getAll(getUsedValues(op).getArrayRef());
        lanes.apply(op, point);
      });
}

void Tile::run(ArrayRef<Goal> goals) { Nests(*this, goals).emit(); }

void Tile::runAlone(ArrayRef<Goal> goals) {
  withStaged(goals, /*spansBlock=*/false, [&] { run(goals); });
}

void Tile::hold(ValueRange values, ArrayRef<Buffer> buffers) {
  for (auto [value, buffer] : llvm::zip_equal(values, buffers))
    held[value] = buffer;
}

Goal Tile::fill(ArrayRef<Buffer> buffers, Dims dims, ValueRange values) {
  return {dims, values, [this, own = Buffers(buffers)](ValueRange all) { write(own, all); }};
}

void Tile::hoist(ArrayRef<Goal> goals) {
  auto varies = [&](Operation *op) { return (variance.getDims(op) & variance.steps) != 0; };
  SetVector<Value> used;
  for (const Goal &goal : goals)
    used.insert_range(goal.needs);
  for (Operation *op : getSlice(goals))
    if (varies(op))
      used.insert_range(getNeeds(op));
  Goals fills;
  Values values;
  Buffers buffers;
  for (Value value : used) {
    Operation *op = value.getDefiningOp();
    if (value.getParentBlock() != fused.getBody() || varies(op) || held.contains(value) ||
        (isRepeated(op) && !isStaged(op)))
      continue;
    values.push_back(value);
    buffers.push_back(createBuffer(value.getType(), variance.getDims(op)));
    fills.push_back(fill(buffers.back(), variance.getDims(op), value));
  }
  runAlone(fills);
  hold(values, buffers);
}

Goal Tile::makeStore(Operation *op) {
  if (auto own = dyn_cast<plan::ScatterOp>(op))
    return {variance.getDims(op),
            {own.getValue(), own.getOffset(), own.getCondition()},
            [this, own](ValueRange operands) { scatter(own, operands); },
            op};
  auto own = cast<plan::StoreOp>(op);
  return {variance.getDims(op),
          {own.getValue()},
          [this, own](ValueRange value) { store(own, value.front()); },
          op};
}

} // namespace kernelfuse::cpu
