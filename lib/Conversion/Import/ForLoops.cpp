// Turns an scf.for that steps along tensors into a kernel.recur.

#include "Import.h"
#include "kernelfuse/Dialect/Kernel/IR/Tensors.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using kernelfuse::kernel::getRank;
using kernelfuse::kernel::MixedSizes;

namespace kernelfuse::import {
namespace {

/// A read or a write of one row in each step. A single element is a row with sizes of 1.
struct Rows {
  Operation *op;
  MixedSizes offsets, sizes, strides;
  /// The dimensions that a step's value lacks.
  SmallVector<int64_t> dropped;
  int64_t axis = -1;
  /// The rows from one step to the next.
  int64_t pitch = 0;
};

class Converter {
public:
  Converter(scf::ForOp loop, Block &entry)
      : loop(loop), body(*loop.getBody()), e(loop.getLoc(), &entry), t(e) {}
  LogicalResult convert();

private:
  bool isOutside(Value value) { return loop.isDefinedOutsideOfLoop(value); }
  void hoistInvariants();
  std::optional<int64_t> findSlope(Value index) const;
  std::optional<Rows> findRows(Operation *op);
  std::optional<Rows> findOutput(BlockArgument carried);
  /// Makes the offset and the size on the axis those of all steps. Gives whether the rows then lie
  /// against the order of the recurrence's slices.
  bool span(Rows &rows);
  Value reverse(Value tensor, int64_t axis);
  Value readAll(Rows rows, Value source);
  Value writeAll(Rows rows, Value stack, Value base);
  Value toTensor(Value value) {
    return isa<TensorType>(value.getType()) ? value : t.toRank(value, 0);
  }
  Value toType(Value tensor, Type type) {
    return isa<TensorType>(type) ? t.cast(tensor, kernel::getShape(type))
                                 : tensor::ExtractOp::create(e, tensor, ValueRange());
  }

  scf::ForOp loop;
  Block &body;
  Emitter e;
  kernel::Tensors t;
  /// For each index that is linear in the counter: its slope, and its value in the first step.
  DenseMap<Value, int64_t> slopes;
  IRMapping firsts;
  int64_t step = 1;
  OpFoldResult length;
  bool isReverse = false;
};
} // namespace

static Value getTensor(Operation *op) {
  return op->getOperand(isa<tensor::InsertOp, tensor::InsertSliceOp>(op));
}

void Converter::hoistInvariants() {
  for (auto [carried, first, next, result] :
       llvm::zip_equal(loop.getRegionIterArgs(), loop.getInitArgs(), loop.getYieldedValues(),
                       loop.getResults())) {
    // A carried tensor keeps its sizes.
    bool isSame = next == carried;
    carried.replaceUsesWithIf(
        first, [&](OpOperand &use) { return isSame || isa<tensor::DimOp>(use.getOwner()); });
    if (isSame)
      result.replaceAllUsesWith(first);
  }
  slopes[loop.getInductionVar()] = 1;
  firsts.map(loop.getInductionVar(), loop.getLowerBound());
  for (Operation &op : llvm::make_early_inc_range(body.without_terminator())) {
    bool isScalar = isa<tensor::DimOp, arith::ConstantOp>(op) ||
                    (isa_and_present<arith::ArithDialect, math::MathDialect>(op.getDialect()) &&
                     op.getNumResults() == 1 && !isa<TensorType>(op.getResult(0).getType()));
    if (isScalar && llvm::all_of(op.getOperands(), [&](Value x) { return isOutside(x); }))
      op.moveBefore(loop);
    else if (std::optional<int64_t> slope = isScalar ? findSlope(op.getResult(0)) : std::nullopt) {
      slopes[op.getResult(0)] = *slope;
      e.setInsertionPoint(loop);
      Values folded;
      if (Operation *copy = e.clone(op, firsts);
          succeeded(e.tryFold(copy, folded)) && !folded.empty())
        firsts.map(op.getResult(0), folded.front());
    }
  }
}

/// Of an op's result, from those of its operands.
std::optional<int64_t> Converter::findSlope(Value index) const {
  Operation *op = index.getDefiningOp();
  SmallVector<int64_t, 2> x;
  for (Value operand : op->getOperands()) {
    if (!slopes.contains(operand) && operand.getParentBlock() == &body)
      return std::nullopt;
    x.push_back(slopes.lookup(operand));
  }
  std::optional<int64_t> slope;
  if (isa<arith::IndexCastOp>(op) && getBitWidth(index.getType()) >= 32)
    slope = x[0];
  if (isa<arith::AddIOp, arith::SubIOp>(op))
    slope = isa<arith::AddIOp>(op) ? x[0] + x[1] : x[0] - x[1];
  for (unsigned side = 0; isa<arith::MulIOp>(op) && side < 2; ++side)
    if (std::optional<int64_t> factor = getConstantIntValue(op->getOperand(side));
        factor && llvm::isInt<24>(*factor))
      slope = *factor * x[1 - side];
  return slope && llvm::isInt<24>(*slope) ? slope : std::nullopt;
}

std::optional<Rows> Converter::findRows(Operation *op) {
  Rows rows{op};
  if (auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(op);
      slice && isa<tensor::ExtractSliceOp, tensor::InsertSliceOp>(op)) {
    auto read = dyn_cast<tensor::ExtractSliceOp>(op);
    llvm::SmallBitVector dropped =
        read ? read.getDroppedDims() : cast<tensor::InsertSliceOp>(op).getDroppedDims();
    rows = {op, slice.getMixedOffsets(), slice.getMixedSizes(), slice.getMixedStrides(),
            llvm::to_vector_of<int64_t>(dropped.set_bits())};
  } else if (isa<tensor::ExtractOp, tensor::InsertOp>(op)) {
    int64_t rank = getRank(getTensor(op));
    MixedSizes ones(rank, e.getIndexAttr(1));
    rows = {op, getAsOpFoldResult(op->getOperands().take_back(rank)), ones, ones,
            llvm::to_vector(llvm::seq(rank))};
  }
  auto varies = [&](OpFoldResult index) {
    return isa<Value>(index) && !isOutside(cast<Value>(index));
  };
  auto *moving = llvm::find_if(rows.offsets, varies);
  if (llvm::count_if(rows.offsets, varies) != 1 || llvm::any_of(rows.sizes, varies) ||
      llvm::any_of(rows.strides, varies))
    return std::nullopt;
  rows.axis = moving - rows.offsets.begin();
  rows.pitch = slopes.lookup(cast<Value>(*moving)) * step;
  return rows.pitch != 0 && isOneInteger(rows.sizes[rows.axis]) ? std::optional(rows)
                                                                : std::nullopt;
}

/// A carried tensor is an output if each step writes a row of its own, and reads no other.
std::optional<Rows> Converter::findOutput(BlockArgument carried) {
  Operation *write = loop.getTiedLoopYieldedValue(carried)->get().getDefiningOp();
  if (!isa_and_present<tensor::InsertOp, tensor::InsertSliceOp>(write) ||
      getTensor(write) != carried || write->getOperand(0) == carried || !write->hasOneUse())
    return std::nullopt;
  std::optional<Rows> rows = findRows(write);
  auto isOwn = [&](Operation *user) {
    std::optional<Rows> its = user->getBlock() == &body ? findRows(user) : std::nullopt;
    return user == write ||
           (isa<tensor::ExtractOp, tensor::ExtractSliceOp>(user) && its &&
            its->axis == rows->axis && its->offsets[its->axis] == rows->offsets[rows->axis]);
  };
  return rows && std::abs(rows->pitch) == 1 && llvm::all_of(carried.getUsers(), isOwn)
             ? rows
             : std::nullopt;
}

bool Converter::span(Rows &rows) {
  Int first = e(firsts.lookup(cast<Value>(rows.offsets[rows.axis])));
  rows.offsets[rows.axis] = getAsOpFoldResult(
      Value(rows.pitch > 0 ? first : first + (t.toIndex(length) - 1) * rows.pitch));
  rows.sizes[rows.axis] = length;
  rows.strides[rows.axis] = e.getIndexAttr(std::abs(rows.pitch));
  return (rows.pitch < 0) != isReverse;
}

Value Converter::reverse(Value tensor, int64_t axis) {
  return isZeroInteger(length)
             ? tensor
             : t.slice(tensor, axis, getAsOpFoldResult(Value(t.toIndex(length) - 1)), length, -1);
}

static SmallVector<int64_t> moveToFront(int64_t axis, int64_t rank) {
  SmallVector<int64_t> order{axis};
  llvm::copy_if(llvm::seq(rank), std::back_inserter(order), [&](int64_t d) { return d != axis; });
  return order;
}

/// A stack of what each step reads.
Value Converter::readAll(Rows rows, Value source) {
  bool isAgainst = span(rows);
  Value all =
      isZeroInteger(length)
          ? Value(tensor::EmptyOp::create(e, rows.sizes, getElementTypeOrSelf(source)))
          : tensor::ExtractSliceOp::create(e, source, rows.offsets, rows.sizes, rows.strides);
  all =
      t.transpose(isAgainst ? reverse(all, rows.axis) : all, moveToFront(rows.axis, getRank(all)));
  return t.dropUnits(t.addUnits(all, rows.axis + 1),
                     llvm::map_to_vector(rows.dropped, [](int64_t d) { return d + 1; }));
}

Value Converter::writeAll(Rows rows, Value stack, Value base) {
  bool isAgainst = span(rows);
  if (isZeroInteger(length))
    return base;
  stack = t.dropUnits(
      t.addUnits(stack, llvm::map_to_vector(rows.dropped, [](int64_t d) { return d + 1; })),
      rows.axis + 1);
  stack = t.transpose(isAgainst ? reverse(stack, 0) : stack,
                      invertPermutationVector(moveToFront(rows.axis, getRank(stack))));
  if (llvm::all_of(rows.strides, isOneInteger) &&
      llvm::equal(rows.sizes, t.getSizes(base), isEqualConstantIntOrValue))
    return t.cast(stack, kernel::getShape(base.getType()));
  return tensor::InsertSliceOp::create(e, stack, base, rows.offsets, t.getSizes(stack),
                                       rows.strides);
}

LogicalResult Converter::convert() {
  step = getConstantIntValue(loop.getStep()).value_or(0);
  if (step < 1 || !llvm::isInt<24>(step) || loop.getUnsignedCmp())
    return loop.emitOpError("has a step that is no positive constant, or unsigned bounds; count "
                            "with a signed constant step");
  hoistInvariants();
  e.setInsertionPoint(loop);
  auto toIndex = [&](Value bound) {
    return e(getValueOrCreateCastToIndexLike(e, e.getLoc(), e.getIndexType(), bound));
  };
  Int distance = toIndex(loop.getUpperBound()) - toIndex(loop.getLowerBound());
  length = getAsOpFoldResult(Value(
      (Value(distance).getDefiningOp<tensor::DimOp>() ? distance : distance.max(0)).ceilDiv(step)));

  SmallVector<BlockArgument> states;
  SmallVector<std::pair<BlockArgument, Rows>, 0> outputs;
  for (BlockArgument carried : loop.getRegionIterArgs()) {
    if (std::optional<Rows> rows = findOutput(carried)) {
      outputs.emplace_back(carried, *rows);
      carried.replaceAllUsesWith(loop.getTiedLoopInit(carried)->get());
    } else if (!carried.use_empty() || !loop.getTiedLoopResult(carried).use_empty()) {
      states.push_back(carried);
    }
  }
  SmallVector<Rows, 0> reads;
  for (Operation &op : body)
    if (isa<tensor::ExtractOp, tensor::ExtractSliceOp>(op) && isOutside(getTensor(&op)))
      if (std::optional<Rows> rows = findRows(&op))
        reads.push_back(*rows);
  isReverse = !reads.empty() ? reads.front().pitch < 0
                             : !outputs.empty() && outputs.front().second.pitch < 0;

  Values init, inputs, next;
  for (BlockArgument carried : states)
    init.push_back(toTensor(loop.getTiedLoopInit(carried)->get()));
  if (states.empty())
    init.push_back(toTensor(e.boolean(false)));
  for (const Rows &rows : reads)
    inputs.push_back(readAll(rows, getTensor(rows.op)));
  inputs.push_back(t.iota(length, 0, 1));
  Int last = e.toBits(t.toIndex(length)) - 1;

  Region region;
  Block &own = region.emplaceBlock();
  for (Value first : init)
    own.addArgument(first.getType(), e.getLoc());
  for (Value input : inputs)
    own.addArgument(
        RankedTensorType(
            RankedTensorType::Builder(cast<RankedTensorType>(input.getType())).dropDim(0)),
        e.getLoc());
  e.setInsertionPointToStart(&own);
  // The values that the step had as scalars are elements of tensors, until `liftScalars`.
  for (auto [carried, state] : llvm::zip(states, own.getArguments()))
    carried.replaceAllUsesWith(toType(state, carried.getType()));
  for (auto [rows, slice] : llvm::zip(reads, own.getArguments().drop_front(init.size())))
    rows.op->getResult(0).replaceAllUsesWith(toType(slice, rows.op->getResult(0).getType()));
  Int position = e(toType(own.getArguments().back(), e.getI64Type()));
  Value counter = getValueOrCreateCastToIndexLike(e, e.getLoc(), loop.getLowerBound().getType(),
                                                  (isReverse ? last - position : position) * step);
  counter = e(counter) + e(loop.getLowerBound());
  e.setInsertionPoint(&body.back());
  for (BlockArgument carried : states)
    next.push_back(toTensor(loop.getTiedLoopYieldedValue(carried)->get()));
  if (states.empty())
    next.push_back(own.getArgument(0));
  SmallVector<Type> types(ValueRange(init).getTypes());
  for (auto &[carried, rows] : outputs) {
    auto row =
        cast<RankedTensorType>(next.emplace_back(toTensor(rows.op->getOperand(0))).getType());
    types.push_back(RankedTensorType(RankedTensorType::Builder(row).insertDim(
        kernel::getShape(inputs.back().getType()).front(), 0)));
  }
  e.setInsertionPointToEnd(&own);
  kernel::YieldOp yield = kernel::YieldOp::create(e, next);

  e.setInsertionPoint(loop);
  auto made = kernel::RecurOp::create(
      e, types, init, inputs, isReverse, /*heads=*/Value(), /*per_segment=*/false,
      /*keeps=*/false, /*replayed=*/ValueRange(), /*interval=*/IntegerAttr());
  made.getBody().takeBody(region);
  for (auto [carried, result] : llvm::zip(states, made.getFinals()))
    loop.getTiedLoopResult(carried).replaceAllUsesWith(toType(result, carried.getType()));
  for (auto [output, stack] : llvm::zip_equal(outputs, made.getOutputs()))
    loop.getTiedLoopResult(output.first)
        .replaceAllUsesWith(
            writeAll(output.second, stack, loop.getTiedLoopInit(output.first)->get()));
  loop.getInductionVar().replaceAllUsesWith(counter);
  body.back().erase();
  own.getOperations().splice(yield->getIterator(), body.getOperations());
  loop.erase();
  // The reads and writes of rows go, and the indices that only they needed.
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(own)))
    if (op.getNumRegions() == 0 && isOpTriviallyDead(&op))
      op.erase();
  return success();
}

LogicalResult convertForLoops(func::FuncOp function) {
  for (Operation *op :
       llvm::filter_to_vector(listAmongTensors(function), llvm::IsaPred<scf::ForOp>))
    if (failed(Converter(cast<scf::ForOp>(op), function.front()).convert()))
      return failure();
  return success();
}

} // namespace kernelfuse::import
