// The CPU's schedule for scans and reductions: a tile sweeps its lines once for each phase.
//
// A line that is cut into chunks takes a kernel for each level of collectives, which leaves each
// chunk's totals. Later kernels combine those in order, so any number of threads gives the same
// bits.

#include "Tile.h"

#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace kernelfuse::cpu {
namespace {

class Sweeps {
public:
  Sweeps(Tile &tile, const SymbolTable &symbols, Int number, Int chunk);
  void emit();

private:
  /// A collective that goes in order. Its state exists after one step, or earlier if it `isPrimed`.
  struct Running {
    Buffers state;
    Int isPrimed;
  };
  Values findFreeIdentity(Operation *op) const;
  Running start(Operation *op, ValueRange first);
  void addChunks(Operation *op, Running &running, Int from, Int to);
  Buffers getEntry(Operation *op, ArrayRef<Buffer> like, Int ofChunk);
  Values advance(Operation *op, ValueRange inputs);
  void forEachStep(ArrayRef<int64_t> axes, ArrayRef<Goal> goals);
  /// Gives the totals of the collectives.
  SmallVector<Buffers> sweep(ArrayRef<Operation *> totalled, Goals goals);
  /// An expensive value that the last two sweeps both need, and a store in whose memory it can
  /// wait.
  std::pair<Value, plan::StoreOp> findParked() const;
  void emitPhases();
  void emitLevel();
  Goals listStores(function_ref<bool(Operation *)> isWanted) const;

  Tile &tile;
  Emitter &e;
  Lanes &lanes;
  const SymbolTable &symbols;
  plan::Phases phases;
  Dims lines;
  int level;
  Int number, chunk, isFirstStep;
  /// Of the axes, within the chunk.
  SmallVector<Span> ranges;
  DenseMap<Operation *, Running> running;
};

FlatSymbolRefAttr getCombiner(Operation *op) {
  return cast<plan::CollectiveOpInterface>(op).getCombinerAttr();
}

ValueRange getInputs(Operation *op) { return op->getOperands().take_front(op->getNumResults()); }
/// A scan's `init`, or a reduction's identity.
ValueRange getFirst(Operation *op) { return op->getOperands().drop_front(op->getNumResults()); }

Sweeps::Sweeps(Tile &tile, const SymbolTable &symbols, Int number, Int chunk)
    : tile(tile), e(tile.e), lanes(tile.lanes), symbols(symbols), phases(tile.fused),
      lines(tile.variance.all & ~tile.variance.steps), level(tile.grid.tile.getLevel()),
      number(number), chunk(chunk) {
  tile.isBackwards = phases.isReverse();
  tile.scan = [this](plan::ScanOp op, ValueRange inputs) { return advance(op, inputs); };
  for (Int size : tile.ends)
    ranges.push_back({e.i64(0), size});
  if (level < 0)
    return;
  // Chunks are numbered in the order of the sweep.
  Span &cut = ranges[tile.fused.getAxes().front()];
  cut.from = (tile.isBackwards ? tile.grid.chunks - 1 - chunk : chunk) * tile.grid.chunkLength;
  cut.to = cut.to.min(cut.from + tile.grid.chunkLength);
}

/// The identity of a collective whose total may be combined in any order, or nothing.
Values Sweeps::findFreeIdentity(Operation *op) const {
  if (auto reduce = dyn_cast<plan::ReduceOp>(op))
    return reduce.getCommutes() ? Values(reduce.getIdentity()) : Values();
  Block &body = symbols.lookup<func::FuncOp>(getCombiner(op).getAttr()).front();
  Operation &only = body.front();
  if (op->getNumResults() != 1 || only.getNumResults() != 1 ||
      !llvm::equal(only.getOperands(), body.getArguments()) ||
      body.back().getOperand(0) != only.getResult(0))
    return {};
  Type type = only.getResult(0).getType();
  std::optional<kernel::Combiner> named = kernel::findNamedCombiner(&only);
  if (named == kernel::Combiner::Add && isa<FloatType>(type))
    return {e.constant(e.getFloatAttr(type, -0.0))};
  return named ? Values{e.constant(kernel::getIdentity(*named, type))} : Values();
}

Sweeps::Running Sweeps::start(Operation *op, ValueRange first) {
  Buffers state = tile.createBuffers(op->getResultTypes(), lines);
  tile.runAlone(
      tile.fill(state, lines, first.empty() ? e.zeros(op->getResultTypes()) : Values(first)));
  return {state, e.boolean(!first.empty())};
}

/// A chunk's entry has the buffers of all collectives, end to end.
Buffers Sweeps::getEntry(Operation *op, ArrayRef<Buffer> like, Int ofChunk) {
  int64_t count = like.front().bytes / getByteSize(like.front().element), offset = 0;
  for (Operation *earlier :
       phases.getCollectives().take_until([&](auto *own) { return own == op; }))
    for (Type type : earlier->getResultTypes())
      offset += count * getByteSize(type);
  Int address =
      e(tile.fused.getState()) + (number * tile.grid.chunks + ofChunk) * tile.grid.getEntryBytes();
  Buffers entry(like);
  for (Buffer &buffer : entry)
    buffer.pointer = lanes.toPointer(address + std::exchange(offset, offset + buffer.bytes));
  return entry;
}

void Sweeps::addChunks(Operation *op, Running &own, Int from, Int to) {
  e.loop(from, to, 1, {}, [&](Int other, ValueRange) {
    Buffers entry = getEntry(op, own.state, other);
    tile.forEachPoint(lines, [&] {
      Values total = tile.read(entry);
      tile.write(own.state,
                 lanes.select(own.isPrimed | (other > from),
                              lanes.combine(getCombiner(op), tile.read(own.state), total), total));
    });
    return Values();
  });
  own.isPrimed = own.isPrimed | (from < to);
}

/// Along the lanes, a vector is first scanned by itself, so only one combination waits for the
/// state.
Values Sweeps::advance(Operation *op, ValueRange inputs) {
  const Running &own = running.at(op);
  auto scan = dyn_cast<plan::ScanOp>(op);
  bool isExclusive = scan && scan.getExclusive();
  Values before = tile.read(own.state), values(inputs);
  auto follow = [&](ValueRange later) {
    return lanes.select(own.isPrimed | !isFirstStep, lanes.combine(getCombiner(op), before, later),
                        later);
  };
  if ((tile.variance.steps & tile.laneDims) == 0) {
    values = follow(values);
    tile.write(own.state, values);
    return isExclusive ? before : values;
  }
  int sign = tile.isBackwards ? 1 : -1;
  auto hasEarlier = [&](int distance) {
    return lanes.getMask(tile.isBackwards ? Span{e.i64(0), lanes.active - distance}
                                          : Span{e.i64(distance), e.i64(lanes.width)});
  };
  values = lanes.spreadEach(values);
  for (int distance = 1; distance < lanes.width; distance *= 2)
    values = lanes.select(
        hasEarlier(distance),
        lanes.combine(getCombiner(op), lanes.shift(values, sign * distance), values), values);
  Int last = tile.isBackwards ? e.i64(0) : lanes.active - 1;
  tile.write(own.state, follow(llvm::map_to_vector(
                            values, [&](Value value) { return lanes.extract(value, last); })));
  values = follow(values);
  return isExclusive ? lanes.select(hasEarlier(1), lanes.shift(values, sign), before) : values;
}

void Sweeps::forEachStep(ArrayRef<int64_t> axes, ArrayRef<Goal> goals) {
  int64_t d = axes.front();
  Span range = ranges[d];
  Int outer = isFirstStep;
  auto visit = [&](Int from, Int to) {
    tile.forEachIndex(d, from, to, tile.isBackwards, [&] {
      Int index = tile.indices[d];
      isFirstStep = outer & (tile.isBackwards
                                 ? index + (d == tile.laneDimension ? lanes.width : 1) >= range.to
                                 : index.equals(range.from));
      axes.size() > 1 ? forEachStep(axes.drop_front(), goals) : tile.run(goals);
    });
  };
  axes.size() > 1 ? visit(range.from, range.to)
                  : tile.forEachBlock(range.from, range.to, tile.isBackwards, goals, visit);
}

SmallVector<Buffers> Sweeps::sweep(ArrayRef<Operation *> totalled, Goals goals) {
  SmallVector<Buffers> totals;
  SmallVector<Sum, 0> sums;
  for (Operation *op : totalled) {
    Goal &goal = goals.emplace_back(Goal{tile.variance.all, getInputs(op)});
    if (Values identity = findFreeIdentity(op); !identity.empty()) {
      Sum sum = sums.emplace_back(
          tile.createSum(getCombiner(op), op->getResultTypes(), lines, tile.variance.steps));
      tile.runAlone(tile.startSum(sum, identity));
      goal.emit = [this, sum](ValueRange terms) { tile.add(sum, terms); };
      totals.push_back(sum.totals);
    } else {
      running[op] = start(op, isa<plan::ReduceOp>(op) ? getFirst(op) : ValueRange());
      goal.emit = [this, op](ValueRange inputs) { advance(op, inputs); };
      totals.push_back(running[op].state);
    }
  }
  if (goals.empty())
    return totals;
  tile.hoist(goals);
  for (Operation *op : tile.getSlice(goals))
    if (isa<plan::ScanOp>(op)) {
      running[op] = start(op, getFirst(op));
      if (level >= 0)
        addChunks(op, running[op], e.i64(0), chunk);
    }
  isFirstStep = e.boolean(true);
  forEachStep(tile.fused.getAxes(), goals);
  for (const Sum &sum : sums)
    tile.finish(sum);
  return totals;
}

Goals Sweeps::listStores(function_ref<bool(Operation *)> isWanted) const {
  Goals stores;
  for (Operation &op : *tile.fused.getBody())
    if (plan::isStore(&op) && isWanted(&op))
      stores.push_back(tile.makeStore(&op));
  return stores;
}

std::pair<Value, plan::StoreOp> Sweeps::findParked() const {
  SmallVector<Operations> sweeps = phases.getSweeps();
  if (sweeps.size() < 2)
    return {};
  for (plan::StoreOp store : tile.fused.getOps<plan::StoreOp>()) {
    if (store.getAliased() || !store.getBounds().empty() ||
        phases.getPhase(store) + 1 < phases.size() ||
        llvm::any_of(store.getStrides(), plan::isConstantZero) ||
        plan::getReach(tile.variance, store, tile.laneDimension) != plan::Reach::Contiguous)
      continue;
    for (Operation *op : llvm::reverse(sweeps.end()[-2]))
      if (plan::isLibraryMath(op) && tile.variance.getDims(op) == tile.variance.all &&
          op->getResult(0).getType() == store.getValue().getType() &&
          llvm::is_contained(sweeps.back(), op))
        return {op->getResult(0), store};
  }
  return {};
}

void Sweeps::emitPhases() {
  auto [parked, place] = findParked();
  for (int phase = 0; phase < phases.size(); ++phase) {
    auto reductions = llvm::filter_to_vector(phases.getCollectives(), [&](Operation *op) {
      return isa<plan::ReduceOp>(op) && phases.getPhase(op) == phase;
    });
    Goals stores = listStores(
        [&](Operation *op) { return !phases.isPerLine(op) && phases.getPhase(op) == phase; });
    if (parked && phase + 2 == phases.size())
      stores.emplace_back(tile.makeStore(place)).needs = {parked};
    if (parked && phase + 1 == phases.size())
      tile.hold(parked, Buffer{.view = place});
    tile.isRevisiting = phase == 1;
    for (auto [op, totals] : llvm::zip_equal(reductions, sweep(reductions, stores)))
      tile.hold(op->getResults(), totals);
  }
}

void Sweeps::emitLevel() {
  Operations totalled;
  for (Operation *op : phases.getCollectives()) {
    if (tile.variance.getLevel(op) == level) {
      totalled.push_back(op);
    } else if (isa<plan::ReduceOp>(op) && tile.variance.getLevel(op) < level) {
      Running all = start(op, {});
      addChunks(op, all, e.i64(0), tile.grid.chunks);
      tile.hold(op->getResults(), all.state);
    }
  }
  Goals stores =
      listStores([&](Operation *op) { return totalled.empty() && !phases.isPerLine(op); });
  for (auto [op, totals] : llvm::zip_equal(totalled, sweep(totalled, stores)))
    tile.forEachPoint(lines, [&, op = op, &totals = totals] {
      tile.write(getEntry(op, totals, chunk), tile.read(totals));
    });
}

void Sweeps::emit() {
  bool isPointwise = tile.variance.steps == 0;
  if (!isPointwise)
    level < 0 ? emitPhases() : emitLevel();
  if (level >= 0 && level < tile.variance.levelCount)
    return;
  Goals stores = listStores([&](Operation *op) { return isPointwise || phases.isPerLine(op); });
  e.ifThen(chunk.equals(0), [&] { tile.runAlone(stores); });
}

} // namespace

void emitSweeps(Tile &tile, const SymbolTable &symbols, Int number, Int chunk) {
  Sweeps(tile, symbols, number, chunk).emit();
}

} // namespace kernelfuse::cpu
