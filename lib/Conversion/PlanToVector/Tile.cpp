// A tile's place, buffers, loops and sums.

#include "Tile.h"

#include "kernelfuse/Target/InstructionSet.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace kernelfuse::cpu {

/// LLVM can keep a buffer on the stack in registers, but a caller's stack may be small.
static constexpr int64_t mostStackBuffer = 4 << 10, mostStackBytes = 32 << 10;
/// A short body is emitted twice, so that only the last vector needs masks.
static constexpr unsigned mostPeeledOps = 64;

Tile::Tile(const plan::CpuGrid &grid, Lanes &lanes, Value scratch)
    : grid(grid), variance(grid.variance), fused(variance.fused), lanes(lanes), e(lanes.e),
      laneDimension(grid.tile.getLanes()),
      laneDims(laneDimension < 0 ? 0 : plan::toDims(laneDimension)),
      stepDimension(variance.steps == 0 ? -1 : plan::listDims(variance.steps).back()),
      scratch(scratch) {
  for (auto [d, extent] : llvm::enumerate(grid.tile.getExtents()))
    looped |= extent != 1 ? Dims{1} << d : 0;
  looped =
      (looped | laneDims | variance.lacked | variance.whole | variance.shared) & ~variance.steps;
}

void Tile::place(Int number) {
  starts.assign(grid.extents.size(), e.i64(0));
  ends = llvm::map_to_vector(fused.getSizes(), [&](Value size) { return e(size); });
  locals = starts;
  SmallVector<int64_t> divided = plan::listDims(variance.getDivided());
  for (int64_t d : llvm::reverse(divided)) {
    Int own = d == divided.front() ? number : number % grid.counts[d];
    number = number / grid.counts[d];
    if (grid.counts[d].getConstant() != 1)
      starts[d] = own * grid.extents[d];
    ends[d] = (starts[d] + grid.extents[d]).min(ends[d]);
  }
  indices = starts;
}

/// From the outermost. What a loop mixes is innermost, so that its totals stay in registers.
static SmallVector<int64_t> orderLoops(Dims dims, Dims lanes, Dims mixed) {
  SmallVector<int64_t> order;
  for (Dims part : {~lanes & ~mixed, lanes & ~mixed, mixed & ~lanes, lanes & mixed})
    order.append(plan::listDims(dims & part));
  return order;
}

Value Tile::allocate(int64_t bytes) {
  auto padded = static_cast<int64_t>(llvm::alignToPowerOf2(bytes, cacheLineBytes));
  if (bytes <= mostStackBuffer && stackBytes + padded <= mostStackBytes) {
    stackBytes += padded;
    return lanes.allocate(bytes);
  }
  // The further line keeps buffers from lying at the same place in a page.
  Value offset = e.i64(std::exchange(scratchBytes, scratchBytes + padded + cacheLineBytes));
  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPoint(fused);
  return lanes.advance(scratch, e.getI8Type(), offset);
}

Buffer Tile::createBuffer(Type element, Dims dims, bool spansBlock) {
  Buffer buffer{{}, element, SmallVector<int64_t>(grid.extents.size()), (dims & laneDims) != 0};
  int64_t count = 1;
  auto add = [&](int64_t d) {
    buffer.strides[d] = std::exchange(count, count * grid.getCapacity(d));
  };
  Dims ranged = dims & (looped | (spansBlock ? plan::toDims(stepDimension) : 0));
  if ((ranged & laneDims) != 0)
    add(laneDimension);
  else if (buffer.hasLanes)
    count = lanes.width;
  for (Dims part : {looped, ~looped})
    for (auto own = plan::listDims(ranged & part & ~laneDims); int64_t d : llvm::reverse(own))
      add(d);
  buffer.bytes = count * getByteSize(element);
  buffer.pointer = allocate(buffer.bytes);
  return buffer;
}

Buffer Tile::createStash(Buffer like, int64_t steps) {
  like.strides[stepDimension] = like.bytes / getByteSize(like.element);
  like.bytes *= steps;
  like.pointer = lanes.advance(allocate(like.bytes), like.element,
                               locals[stepDimension] * -like.strides[stepDimension]);
  return like;
}

Buffers Tile::createBuffers(TypeRange elements, Dims dims) {
  return llvm::map_to_vector<1>(elements, [&](Type own) { return createBuffer(own, dims); });
}

Value Tile::locate(const Buffer &buffer) {
  Value pointer = buffer.pointer;
  for (auto [local, stride] : llvm::zip_equal(locals, buffer.strides))
    pointer = lanes.advance(pointer, buffer.element, local * stride);
  return pointer;
}

Values Tile::read(ArrayRef<Buffer> buffers) {
  return llvm::map_to_vector(buffers, [&](const Buffer &buffer) {
    if (buffer.view)
      return loadDirectly(buffer.view);
    return lanes.load(buffer.hasLanes ? lanes.widen(buffer.element) : buffer.element,
                      locate(buffer));
  });
}

void Tile::write(ArrayRef<Buffer> buffers, ValueRange values) {
  for (auto [buffer, value] : llvm::zip_equal(buffers, values))
    lanes.store(buffer.hasLanes ? lanes.spread(value) : value, locate(buffer));
}

void Tile::forEachPiece(Int from, Int to, int64_t length, bool reverse,
                        function_ref<void(Int, Int)> body) {
  Int count = to - from, last = from + (count.ceilDiv(length) - 1) * length;
  e.loop(e.i64(0), count, length, {}, [&](Int offset, ValueRange) {
    Int start = reverse ? last - offset : from + offset;
    body(start, length == 1 ? start + 1 : (start + length).min(to));
    return Values();
  });
}

void Tile::forEachIndex(int64_t d, Int from, Int to, bool reverse, function_ref<void()> body) {
  llvm::SaveAndRestore index(indices[d]), local(locals[d]), active(lanes.active);
  int64_t step = d == laneDimension ? lanes.width : 1;
  auto isMultiple = [&](Int size) { return size.getConstant().value_or(1) % step == 0; };
  bool isRagged = !isMultiple(e(fused.getSizes()[d])) ||
                  ((looped & plan::toDims(d)) != 0 && grid.tile.getExtents()[d] % step != 0);
  auto visit = [&](Int at, Int within, bool mayBePartial) {
    indices[d] = at;
    locals[d] = within;
    if (d == laneDimension)
      lanes.active = mayBePartial ? (to - at).min(step) : e.i64(step);
    body();
  };
  auto visitAll = [&](Int end, bool mayBePartial) {
    forEachPiece(from, end, step, reverse,
                 [&](Int at, Int) { visit(at, at - starts[d], mayBePartial); });
  };
  if ((looped & plan::toDims(d)) != 0 && grid.getCapacity(d) == step)
    return e.ifThen(from < to, [&] { visit(from, e.i64(0), isRagged); });
  if (!isRagged || variance.whole != 0 || !llvm::hasNItemsOrLess(*fused.getBody(), mostPeeledOps))
    return visitAll(to, isRagged);
  Int end = from + ((to - from).max(0) & -step);
  for (bool isTail : {reverse, !reverse})
    isTail ? e.ifThen(end < to, [&] { visit(end, end - starts[d], /*mayBePartial=*/true); })
           : visitAll(end, /*mayBePartial=*/false);
}

void Tile::forEachPoint(Dims dims, function_ref<void()> body) {
  dims &= looped;
  if (dims == 0)
    return body();
  int64_t d = orderLoops(dims, laneDims, variance.whole).front();
  forEachIndex(d, starts[d], ends[d], /*reverse=*/false,
               [&] { forEachPoint(dims & ~plan::toDims(d), body); });
}

void Tile::forEachBlock(Int from, Int to, bool reverse, ArrayRef<Goal> goals,
                        function_ref<void(Int, Int)> body) {
  int64_t length = grid.tile.getExtents()[stepDimension];
  if (length == 0)
    return body(from, to);
  llvm::SaveAndRestore start(starts[stepDimension]), end(ends[stepDimension]);
  forEachPiece(from, to, length, reverse, [&](Int first, Int last) {
    starts[stepDimension] = first;
    ends[stepDimension] = last;
    withStaged(goals, /*spansBlock=*/true, [&] { body(first, last); });
  });
}

Sum Tile::createSum(FlatSymbolRefAttr combiner, TypeRange types, Dims dims, Dims along) {
  Sum sum{combiner, dims, (along & laneDims) != 0, {}, createBuffers(types, dims)};
  sum.parts = sum.totals;
  if (!sum.crossesLanes)
    return sum;
  // All the vectors along the lanes' dimension add to one.
  llvm::SaveAndRestore own(looped, looped & ~laneDims);
  sum.parts = createBuffers(types, dims | laneDims);
  return sum;
}

Goal Tile::startSum(const Sum &sum, ValueRange identity) {
  return fill(sum.parts, sum.dims, identity);
}

void Tile::add(const Sum &sum, ValueRange terms) {
  Values before = read(sum.parts), after = lanes.combine(sum.combiner, before, terms);
  write(sum.parts, sum.crossesLanes ? lanes.select(lanes.getActiveMask(), after, before) : after);
}

void Tile::finish(const Sum &sum) {
  if (!sum.crossesLanes)
    return;
  forEachPoint(sum.dims, [&] {
    Values parts = read(sum.parts);
    for (int distance = lanes.width / 2; distance > 0; distance /= 2)
      parts = lanes.combine(sum.combiner, parts, lanes.shift(parts, distance));
    for (Value &part : parts)
      part = lanes.extract(part, e.i64(0));
    write(sum.totals, parts);
  });
}

} // namespace kernelfuse::cpu
