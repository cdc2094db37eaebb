// What in a loop varies along which dimensions, and which threads compute it.

#include "kernelfuse/Dialect/Plan/IR/Loop.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace kernelfuse::plan {

Dims toDims(ArrayRef<int64_t> dimensions) {
  Dims dims = 0;
  for (int64_t d : dimensions)
    dims |= Dims{1} << d;
  return dims;
}

SmallVector<int64_t> listDims(Dims dims) {
  SmallVector<int64_t> dimensions;
  for (; dims != 0; dims &= dims - 1)
    dimensions.push_back(llvm::countr_zero(dims));
  return dimensions;
}

Dims getOwnDims(Operation *op) {
  Dims dims = 0;
  if (std::optional<unsigned> dimension = getIndexedDimension(op))
    dims |= toDims(*dimension);
  if (auto within = dyn_cast<WithinOp>(op); within && within.getPitch() != 0)
    dims |= toDims(1);
  if (std::optional<View> view = getView(op))
    for (auto [d, stride] : llvm::enumerate(view->strides.getAsOperandRange()))
      dims |= isConstantZero(stride) ? 0 : Dims{1} << d;
  return dims;
}

arith::MulFOp findProducts(TotalOp total) {
  Value input = total.getInputs().front();
  if (!total.getSums() || input.getParentBlock() != total->getBlock() ||
      getBitWidth(input.getType()) < 32)
    return {};
  return input.getDefiningOp<arith::MulFOp>();
}

Dims getSharedDims(Operation *store) {
  auto total = isa<StoreOp>(store) ? store->getOperand(0).getDefiningOp<TotalOp>() : nullptr;
  return total && total.getPartial() ? toDims(total.getDimensions()) : 0;
}

std::optional<int64_t> Loop::getSize(int64_t dimension) const {
  return getConstantIntValue(fused.getSizes()[dimension]);
}

std::optional<int64_t> Loop::getShare(int64_t dimension) const {
  for (StoreOp store : fused.getOps<StoreOp>())
    if ((getSharedDims(store) & toDims(dimension)) != 0)
      return getConstantIntValue(store.getPer()[dimension]);
  return std::nullopt;
}

Loop::Facts Loop::findFacts(Operation *op) const {
  if (auto carry = dyn_cast<CarryOp>(op))
    return {toDims(carry.getDimensions()) | stepDim, /*isCarried=*/true};
  if (auto last = dyn_cast<LastOp>(op))
    return {getDims(last.getState()) & ~stepDim, /*isCarried=*/false, /*isLate=*/true};
  Facts own{getOwnDims(op)};
  SmallVector<Facts> loaded;
  for (Value used : getUsedValues(op)) {
    Facts its = facts.lookup(used.getDefiningOp());
    own.dims |= its.dims;
    own.isCarried |= its.isCarried;
    own.isLate |= its.isLate;
    if (its.isLoaded)
      loaded.push_back(its);
  }
  own.dims &= ~getSharedDims(op);
  if (auto exchange = dyn_cast<ExchangeOp>(op)) {
    own.dims = getDims(exchange.getSource()) & ~toDims(exchange.getDimensions());
    for (Value index : exchange.getIndices())
      own.dims |= getDims(index);
  }
  // Only the threads that hold the states can meet, so a total counts as one of those.
  if (auto total = dyn_cast<TotalOp>(op)) {
    own.isLate |= isAlongSteps(total);
    own.isCarried = !own.isLate;
    own.dims = (own.dims | (own.isLate ? 0 : stepDim)) & ~toDims(total.getDimensions());
  }
  own.isLoaded = !loaded.empty() || (isLoad(op) && (own.dims & stepDim) != 0);
  own.isWide = !isLoad(op) && !loaded.empty() &&
               (llvm::any_of(loaded, std::mem_fn(&Facts::isWide)) ||
                llvm::none_of(loaded, [&](const Facts &its) { return its.dims == own.dims; }));
  return own;
}

/// `outputs` gets the stores of each step, and the totals along the steps.
void Loop::note(Operation *op, Operations &outputs) {
  facts[op] = findFacts(op);
  if (auto carry = dyn_cast<CarryOp>(op)) {
    (carry.getInterval() > 0 ? replayed : carries).push_back(carry);
    interval = std::max(interval, static_cast<int64_t>(carry.getInterval()));
  } else if (auto advance = dyn_cast<AdvanceOp>(op)) {
    nexts[advance.getState().getDefiningOp()] = advance.getNext();
  } else if (auto exchange = dyn_cast<ExchangeOp>(op)) {
    whole |= toDims(exchange.getDimensions());
    meetings.push_back(op);
  } else if (auto total = dyn_cast<TotalOp>(op)) {
    (total.getPartial() ? shared : whole) |= toDims(total.getDimensions()) & ~stepDim;
    (isAlongSteps(total) ? outputs : meetings).push_back(op);
  } else if (isStore(op)) {
    auto store = dyn_cast<StoreOp>(op);
    int64_t stretch =
        store && !store.getPer().empty() ? getConstantIntValue(store.getPer()[0]).value_or(1) : 1;
    auto sum = op->getOperand(0).getDefiningOp<TotalOp>();
    if (stretch > 1) {
      keeps.push_back(op);
      interval = stretch;
    } else if (!sum || !isAlongSteps(sum)) {
      ((getDims(op) & stepDim) != 0 ? outputs : finishes).push_back(op);
    }
  }
}

Operations Loop::getSlice(ValueRange values, function_ref<bool(Value)> stopsAt) const {
  DenseSet<Value> needed(llvm::from_range, values);
  Operations slice;
  for (Operation &op : llvm::reverse(*fused.getBody())) {
    auto own = llvm::make_filter_range(op.getResults(),
                                       [&](Value result) { return needed.contains(result); });
    if (own.empty() || (getDims(&op) & stepDim) == 0)
      continue;
    slice.push_back(&op);
    if (!isa<CarryOp>(op) && !llvm::all_of(own, stopsAt))
      needed.insert_range(getUsedValues(&op));
  }
  std::ranges::reverse(slice);
  return slice;
}

Operations Loop::getInOrder(ValueRange values) const {
  Operations slice = getSlice(values, [&](Value value) { return fed.contains(value); });
  llvm::erase_if(slice, [&](Operation *op) { return !inOrder.contains(op); });
  return slice;
}

void Loop::complete(Stage &stage) const {
  Values wanted = stage.values;
  for (Operation *op : stage.ops)
    llvm::append_range(wanted, op->getOperands());
  stage.slice = getSlice(wanted, [&](Value value) { return handed.contains(value); });
  for (bool hasAll : {true, false})
    for (Operation *op : llvm::concat<Operation *>(stage.ops, stage.slice))
      if (std::optional<View> view = getView(op);
          view && !stage.leading && (!hasAll || getDims(op) == stage.dims))
        stage.leading = view->access;
}

void Loop::keepFromFeed(Stage &drain) {
  auto *feed = llvm::find_if(feeds, [&](const Stage &own) {
    return own.dims == drain.dims && own.leading && drain.leading &&
           own.leading.getAlong() == drain.leading.getAlong();
  });
  if (feed == feeds.end())
    return;
  DenseSet<Operation *> computed(llvm::from_range, feed->slice);
  auto isKept = [&](Value value) { return computed.contains(value.getDefiningOp()); };
  Values used;
  for (Operation *op : drain.ops)
    llvm::append_range(used, op->getOperands());
  drain.slice =
      getSlice(used, [&](Value value) { return handed.contains(value) || isKept(value); });
  llvm::erase_if(drain.slice, [&](Operation *op) { return computed.contains(op); });
  for (Operation *op : drain.slice)
    if (!isHanded(op))
      llvm::append_range(used, getUsedValues(op));
  drain.kept = llvm::filter_to_vector(SetVector<Value>(llvm::from_range, used), isKept);
  drain.feed = feed - feeds.begin();
  if (!drain.kept.empty())
    drain.leading = feed->leading =
        std::ranges::max(feed->leading, drain.leading, {}, &AccessAttr::getWidth);
}

static Stage &findStage(SmallVectorImpl<Stage> &stages, Dims dims) {
  auto *found = llvm::find_if(stages, [&](const Stage &stage) { return stage.dims == dims; });
  return found != stages.end() ? *found : stages.emplace_back(Stage{.dims = dims});
}

/// A value is fed where the work on it would next grow, as when a decay meets each state's rate.
bool Loop::canFeed(Value value) const {
  Facts its = facts.lookup(value.getDefiningOp());
  return its.isLoaded && !its.isCarried && !its.isWide;
}

void Loop::runInOrder(ValueRange values, bool staged) {
  auto isFed = [&](Value value) { return staged && canFeed(value); };
  Values used(values);
  for (Operation *op : getSlice(values, isFed))
    if (!isFed(op->getResult(0)) && inOrder.insert(op) && !isa<CarryOp>(op))
      llvm::append_range(used, getUsedValues(op));
  for (Value value : used)
    if (isFed(value) && fed.insert(value))
      findStage(feeds, getDims(value)).values.push_back(value);
}

/// What follows a total or an exchange is left to the drains, which finish those more cheaply.
void Loop::merge(const Operations &outputs) {
  Values wanted;
  for (Operation *output : outputs)
    llvm::append_range(wanted, output->getOperands());
  DenseSet<Value> late;
  for (Operation *op : getSlice(wanted, [](Value) { return false; })) {
    if (inOrder.contains(op))
      continue;
    SetVector<Value> used = getUsedValues(op);
    if (isa<TotalOp, ExchangeOp>(op) ||
        llvm::any_of(used, [&](Value value) { return late.contains(value); }))
      late.insert_range(op->getResults());
    else if (llvm::count_if(used, [&](Value value) { return isCarried(value); }) > 1)
      runInOrder(op->getResults(), /*staged=*/true);
  }
}

void Loop::stage(const Operations &outputs) {
  auto needsThreads = [&](Value value) {
    return isCarried(value) && (inOrder.contains(value.getDefiningOp()) ||
                                isa<TotalOp, ExchangeOp>(value.getDefiningOp()));
  };
  auto getFrontier = [&](Operation *output) {
    Values used(output->getOperands());
    for (Operation *op : getSlice(used, needsThreads))
      if (!needsThreads(op->getResult(0)))
        llvm::append_range(used, getUsedValues(op));
    return llvm::filter_to_vector(used, needsThreads);
  };
  for (Operation *output : outputs)
    for (Value value : getFrontier(output)) {
      auto total = value.getDefiningOp<TotalOp>();
      runInOrder(total && total.getCommutes() ? ValueRange(total.getInputs()) : value,
                 /*staged=*/true);
    }
  // A sum of what the steps compute anyway is cheaper to carry than to hand on.
  auto needsMoreFed = [&](TotalOp total) {
    auto isFed = [&](Value value) { return canFeed(value); };
    return llvm::any_of(getSlice(total.getInputs(), isFed), [&](Operation *op) {
      return isFed(op->getResult(0)) && !fed.contains(op->getResult(0)) &&
             getDims(op) == getDims(total.getInputs().front());
    });
  };
  for (Operation *output : outputs) {
    auto total = dyn_cast<TotalOp>(output);
    Values frontier = getFrontier(output);
    if (total && !frontier.empty() && !needsMoreFed(total) &&
        llvm::all_of(frontier,
                     [&](Value value) { return inOrder.contains(value.getDefiningOp()); })) {
      accumulators.push_back(total);
      runInOrder(total.getInputs(), /*staged=*/true);
    }
  }
  for (Operation *output : outputs) {
    if (llvm::is_contained(accumulators, dyn_cast<TotalOp>(output)))
      continue;
    Dims dims = getDims(output) | stepDim;
    for (Operation *store : output->getUsers())
      dims |= getDims(store);
    findStage(drains, dims).ops.push_back(output);
    for (Value value : getFrontier(output))
      handed.insert_range(isa<TotalOp>(value.getDefiningOp())
                              ? ValueRange(value.getDefiningOp()->getResults())
                              : value);
  }
}

Loop::Loop(FusedOp fused, Staging staging) : fused(fused), staging(staging) {
  bool staged = staging != Staging::None;
  Operations outputs;
  for (Operation &op : *fused.getBody())
    note(&op, outputs);
  Values chain;
  for (CarryOp carry : llvm::concat<CarryOp>(carries, replayed))
    chain.append({carry, getNext(carry)});
  runInOrder(chain, staged);
  if (staging == Staging::Merged)
    merge(outputs);
  if (staged)
    stage(std::exchange(outputs, {}));
  for (Operation *output : outputs) {
    runInOrder(output->getOperands(), /*staged=*/false);
    if (auto total = dyn_cast<TotalOp>(output))
      accumulators.push_back(total);
    else
      stores.push_back(output);
  }
  for (Stage &stage : llvm::concat<Stage>(feeds, drains))
    complete(stage);
  for (Stage &drain : drains)
    keepFromFeed(drain);
  // Totals within a warp need no barrier, so those that a state waits for get the lanes.
  SetVector<int64_t> dimensions;
  for (bool waits : {true, false})
    for (Operation *op : meetings)
      if (auto total = dyn_cast<TotalOp>(op); total && inOrder.contains(op) == waits)
        dimensions.insert_range(llvm::reverse(total.getDimensions()));
  dimensions.insert_range(llvm::reverse(llvm::seq<int64_t>(1, std::ssize(fused.getSizes()))));
  order = llvm::to_vector(dimensions);
}

void eraseUnneeded(FusedOp loop) {
  SetVector<Operation *> needed;
  for (Operation &op : *loop.getBody())
    if (isStore(&op) || isa<OnlyIfOp>(op))
      needed.insert(&op);
  // A loop has a state of its own, even if its outputs need none.
  auto isOwn = [](Operation *op) {
    return isa<CarryOp>(op) && cast<CarryOp>(op).getInterval() == 0;
  };
  for (size_t next = 0; next <= needed.size(); ++next) {
    if (next == needed.size() && llvm::any_of(needed, isOwn))
      break;
    if (next == needed.size()) {
      auto any =
          cast<CarryOp>(*llvm::find_if(*loop.getBody(), [&](Operation &op) { return isOwn(&op); }));
      OpBuilder builder = OpBuilder::atBlockEnd(loop.getBody());
      Value nothing = arith::ConstantIntOp::create(builder, any.getLoc(), 0, 1);
      auto idle = CarryOp::create(builder, any.getLoc(), nothing.getType(), nothing,
                                  ArrayRef<int64_t>(), any.getReverse());
      needed.insert(AdvanceOp::create(builder, any.getLoc(), idle, idle));
    }
    Operation *op = needed[next];
    for (Value used : getUsedValues(op))
      if (used.getParentBlock() == loop.getBody())
        needed.insert(used.getDefiningOp());
    for (Operation *user : op->getUsers())
      if (isa<CarryOp>(op) && isa<AdvanceOp>(user) && user->getOperand(0) == op->getResult(0))
        needed.insert(user);
  }
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*loop.getBody())))
    if (!needed.contains(&op))
      op.erase();
}

} // namespace kernelfuse::plan
