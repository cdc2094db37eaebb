// A tile's loads and stores: direct, staged by blocks, or at computed offsets.

#include "Tile.h"

#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelfuse::cpu {

/// The hardware does not see a stream in short rows that are far apart.
static constexpr int64_t prefetchedSteps = 8;

bool Tile::isStaged(Operation *op) const {
  return plan::getView(op) && plan::getReach(variance, op, laneDimension) == plan::Reach::Staged;
}

Int Tile::getIndex(int64_t d) {
  return d == laneDimension ? e(lanes.spread(indices[d])) + lanes.number(64) : indices[d];
}

Value Tile::isWithin(plan::WithinOp bound) {
  int64_t d = bound.getDimension(), pitch = static_cast<int64_t>(bound.getPitch());
  Int index = indices[d] + (pitch == 0 ? e.i64(0) : indices[1] * pitch);
  Int from = e(bound.getFrom()) - index, to = e(bound.getTo()) - index;
  if (pitch != 0 && laneDimension == 1) {
    Int offsets = lanes.number(64) * pitch;
    return (offsets >= e(lanes.spread(from))) & (offsets < e(lanes.spread(to)));
  }
  if (d != laneDimension)
    return (from <= 0) & (to > 0);
  return lanes.getMask({from.max(0).min(lanes.width), to.max(0).min(lanes.width)});
}

Value Tile::locate(Operation *op, ArrayRef<Int> at) {
  plan::View view = *plan::getView(op);
  auto store = dyn_cast<plan::StoreOp>(op);
  Value pointer = lanes.toPointer(view.address->get());
  // From the outermost loop, so that LLVM can hoist each part.
  for (Dims part :
       {~looped & ~variance.steps, variance.steps, looped & ~laneDims, looped & laneDims})
    for (int64_t d : plan::listDims(variance.all & part)) {
      Int index = store && !store.getPer().empty() ? at[d] / e(store.getPer()[d]) : at[d];
      pointer = lanes.advance(pointer, view.element, index * e(view.strides[d].get()));
    }
  return pointer;
}

/// Of the tiles that all have a store's value, the first makes it.
Int Tile::isMine(Operation *op) {
  Int isFirst = e.boolean(true);
  if (plan::isStore(op))
    for (int64_t d :
         plan::listDims(variance.getDivided() & ~variance.getDims(op) & ~plan::getSharedDims(op)))
      isFirst = starts[d].equals(0) & isFirst;
  return isFirst;
}

Span Tile::findSpan(Operation *op) {
  bool hasLanes = (variance.getDims(op) & laneDims) != 0;
  Span span{e.i64(0), hasLanes ? lanes.active : e.i64(1)};
  Int exists = isMine(op);
  for (plan::View view = *plan::getView(op); plan::WithinOp bound : view.bounds) {
    if (std::cmp_not_equal(bound.getDimension(), laneDimension)) {
      exists = e(isWithin(bound)) & exists;
      continue;
    }
    span.from = (e(bound.getFrom()) - indices[laneDimension]).min(lanes.width).max(span.from);
    span.to = (e(bound.getTo()) - indices[laneDimension]).max(0).min(span.to);
  }
  return {span.from, exists.choose(span.to, e.i64(0)), !plan::getView(op)->bounds.empty()};
}

Value Tile::loadDirectly(Operation *op) {
  plan::View view = *plan::getView(op);
  Type type = view.element;
  Value pointer = locate(op, indices);
  Span span = findSpan(op);
  Dims dims = variance.getDims(op);
  if ((dims & laneDims) == 0)
    return e
        .ifElse(
            span.to > 0, [&] { return Values{lanes.load(type, pointer)}; },
            [&] { return e.zeros(type); })
        .front();
  auto prefetch = [&](int64_t d, int64_t ahead) {
    lanes.prefetch(lanes.advance(pointer, type, e(view.strides[d].get()) * ahead));
  };
  Dims lines = dims & variance.getDivided();
  if ((variance.steps & laneDims) == 0 && (dims & variance.steps) != 0)
    prefetch(stepDimension, isBackwards ? -prefetchedSteps : prefetchedSteps);
  else if (isRevisiting && lines != 0)
    prefetch(plan::listDims(lines).back(), 1);
  return lanes.load(type, pointer, span);
}

Value Tile::load(plan::LoadOp op) {
  return isStaged(op) ? read(stages.at(op)).front() : loadDirectly(op);
}

void Tile::store(plan::StoreOp op, Value value) {
  if (isStaged(op))
    return write(stages.at(op), value);
  Value pointer = locate(op, indices);
  Span span = findSpan(op);
  if ((variance.getDims(op) & laneDims) != 0)
    return lanes.store(value, pointer, span);
  e.ifThen(span.to > 0, [&] { lanes.store(value, pointer); });
}

Value Tile::gather(plan::GatherOp op, Value offset, Value condition) {
  Type type = op.getType();
  Value base = lanes.toPointer(op.getAddress());
  if (isVector(offset) || isVector(condition))
    return lanes.gather(type, base, e(lanes.spread(offset)),
                        e(lanes.spread(condition)) & lanes.getActiveMask());
  return e
      .ifElse(
          e(condition), [&] { return Values{lanes.load(type, lanes.advance(base, type, offset))}; },
          [&] { return e.zeros(type); })
      .front();
}

void Tile::scatter(plan::ScatterOp op, ValueRange operands) {
  Type type = op.getValue().getType();
  auto put = [&](Value value, Value pointer) {
    lanes.store(op.getCombiner() ? kernel::buildNamedCombiner(e, e.getLoc(), *op.getCombiner(),
                                                              lanes.load(type, pointer), value)
                                 : value,
                pointer);
  };
  if ((variance.getDims(op) & laneDims) == 0)
    return e.ifThen(e(operands[2]) & isMine(op), [&] {
      put(operands[0], lanes.advance(lanes.toPointer(op.getAddress()), type, operands[1]));
    });
  Int mask = e(lanes.spread(operands[2])) & lanes.getActiveMask();
  e.ifThen(lanes.any(mask) & isMine(op), [&] {
    // Lanes that store nothing go to a spare word, which is cheaper than a branch for each.
    Value spare = LLVM::PtrToIntOp::create(e, e.getI64Type(), lanes.allocate(getByteSize(type)));
    Int addresses =
        e(lanes.spread(operands[1])) * getByteSize(type) + e(lanes.spread(op.getAddress()));
    addresses = mask.choose(addresses, e(lanes.spread(spare)));
    for (int lane = 0; lane < lanes.width; ++lane)
      put(lanes.extract(operands[0], e.i64(lane)),
          lanes.toPointer(lanes.extract(addresses, e.i64(lane))));
  });
}

/// Each call copies a matrix whose columns are the lanes, and whose rows lie along the dimension in
/// which the view is contiguous, if that is known.
void Tile::moveBlocks(Operation *op, Dims ranged, ArrayRef<Span> ranges) {
  plan::View view = *plan::getView(op);
  const Buffer &buffer = stages.at(op);
  int64_t rows = -1;
  for (bool isDense : {false, true})
    for (Dims part : {looped, variance.steps})
      for (int64_t d : plan::listDims(ranged & part & ~laneDims))
        rows = !isDense || matchPattern(view.strides[d].get(), m_One()) ? d : rows;
  SmallVector<Int> at = llvm::map_to_vector(ranges, [](Span range) { return range.from; });
  auto copy = [&] {
    Value own = buffer.pointer;
    for (auto [index, start, stride] : llvm::zip_equal(at, starts, buffer.strides))
      own = lanes.advance(own, buffer.element, (index - start) * stride);
    Values near{own, e.i64(rows < 0 ? 0 : buffer.strides[rows]), e.i64(1)},
        far{locate(op, at), rows < 0 ? e.i64(0) : view.strides[rows].get(),
            view.strides[laneDimension].get()};
    if (plan::isStore(op))
      std::swap(near, far);
    near.append(far);
    near.append({rows < 0 ? e.i64(1) : ranges[rows].to - ranges[rows].from,
                 ranges[laneDimension].to - ranges[laneDimension].from});
    lanes.copyBlock(buffer.element, near);
  };
  std::function<void(Dims)> nest = [&](Dims left) {
    if (left == 0)
      return copy();
    int64_t d = llvm::countr_zero(left);
    e.loop(ranges[d].from, ranges[d].to, 1, {}, [&](Int index, ValueRange) {
      at[d] = index;
      nest(left & (left - 1));
      return Values();
    });
  };
  Dims outer = ranged;
  for (plan::WithinOp bound : view.bounds)
    outer |= plan::toDims(bound.getDimension());
  nest(outer & ~laneDims & ~(rows < 0 ? 0 : plan::toDims(rows)));
}

void Tile::move(Operation *op, bool spansBlock) {
  Dims ranged = variance.getDims(op) & (looped | (spansBlock ? plan::toDims(stepDimension) : 0));
  SmallVector<Span> ranges;
  for (int64_t d : plan::listDims(variance.all))
    ranges.push_back((ranged & plan::toDims(d)) != 0 ? Span{starts[d], ends[d]}
                                                     : Span{indices[d], indices[d] + 1});
  auto clip = [&](Span &range, plan::WithinOp bound, Int origin) {
    range = {range.from.max(e(bound.getFrom()) - origin), range.to.min(e(bound.getTo()) - origin)};
  };
  SmallVector<plan::WithinOp> pitched;
  for (plan::View view = *plan::getView(op); plan::WithinOp bound : view.bounds)
    if (bound.getPitch() != 0)
      pitched.push_back(bound);
    else
      clip(ranges[bound.getDimension()], bound, e.i64(0));
  if (pitched.empty())
    return e.ifThen(isMine(op), [&] { moveBlocks(op, ranged, ranges); });

  // A bound on the steps of all chunks is no box, unless the chunks here all lie within it.
  auto pitch = static_cast<int64_t>(pitched.front().getPitch());
  Span chunks = ranges[1], steps = ranges[0];
  Int isBox = e.boolean(true);
  for (plan::WithinOp bound : pitched)
    isBox = (chunks.from * pitch + steps.from >= e(bound.getFrom())) &
            ((chunks.to - 1) * pitch + steps.to <= e(bound.getTo())) & isBox;
  Int end = isMine(op).choose(isBox.choose(chunks.to.min(chunks.from + 1), chunks.to), chunks.from);
  e.loop(chunks.from, end, 1, {}, [&](Int chunk, ValueRange) {
    ranges[1] = {chunk, isBox.choose(chunks.to, chunk + 1)};
    for (plan::WithinOp bound : pitched)
      clip(ranges[0], bound, chunk * pitch);
    moveBlocks(op, ranged, ranges);
    return Values();
  });
}

void Tile::withStaged(ArrayRef<Goal> goals, bool spansBlock, function_ref<void()> body) {
  Operations ops = getSlice(goals);
  for (const Goal &goal : goals)
    ops.append(goal.subject != nullptr, goal.subject);
  llvm::erase_if(ops, [&](Operation *op) { return !isStaged(op) || stages.contains(op); });
  for (Operation *op : ops) {
    Buffer buffer = createBuffer(plan::getView(op)->element, variance.getDims(op), spansBlock);
    stages[op] = buffer;
    if (plan::isStore(op))
      continue;
    // Stale bytes in idle lanes could be subnormal, which some processors take long over.
    OpBuilder::InsertPoint here = e.saveInsertionPoint();
    e.setInsertionPoint(fused);
    lanes.clear(buffer.pointer, buffer.bytes);
    e.restoreInsertionPoint(here);
    move(op, spansBlock);
  }
  body();
  for (Operation *op : ops) {
    if (plan::isStore(op))
      move(op, spansBlock);
    stages.erase(op);
  }
}

} // namespace kernelfuse::cpu
