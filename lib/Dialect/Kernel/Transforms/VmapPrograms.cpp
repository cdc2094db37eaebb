// kernel-vmap-programs: adds beside each program one that runs it for each slice of some arguments.

#include "../Recurrences/Steps.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Derivatives.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/IR/CloneBody.h"
#include "kernelfuse/IR/UsedValues.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELVMAPPROGRAMS
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::kernel {

namespace {
/// Gives each value that differs between the slices a stack, which has them along a new axis 0.
/// The op for one slice stays only if another needs its shape, and no element of it is computed.
class Mapper {
public:
  Mapper(Emitter &e, OpFoldResult count) : t(e), e(e), count(count) {}

  /// A value with the shape of one slice of the stack, which it stands for from now on.
  Value makeSlice(Value stack);
  void mapOps(ArrayRef<Operation *> ops);
  /// Its stack, in which it is repeated if it is the same for all slices.
  Value getStack(Value value);
  /// The result of a scatter into a vector, if each slice scatters into it in turn.
  Value scatterInTurn(ScatterOp op);
  bool varies(Value value) const { return stacks.contains(value); }
  void eraseUnusedSlices();

private:
  bool varies(Operation *op) const;
  Value makeEmpty(Value like, size_t dropped);
  Value swapFirstAxes(Value tensor);
  void mapLoop(RecurOp op);

  Tensors t;
  Emitter &e;
  OpFoldResult count;
  IRMapping stacks;
  /// The ops for one slice, in order.
  SmallVector<Operation *> replaced;
};
} // namespace

static SmallVector<Operation *> listOps(Block::iterator first, Block::iterator end) {
  return llvm::to_vector(llvm::make_pointer_range(llvm::make_range(first, end)));
}

Value Mapper::makeEmpty(Value like, size_t dropped) {
  Value empty = tensor::EmptyOp::create(e, ArrayRef(t.getSizes(like)).drop_front(dropped),
                                        getElementTypeOrSelf(like));
  replaced.push_back(empty.getDefiningOp());
  return t.cast(empty, getShape(like.getType()).drop_front(dropped));
}

Value Mapper::makeSlice(Value stack) {
  Value slice = makeEmpty(stack, 1);
  stacks.map(slice, stack);
  return slice;
}

Value Mapper::getStack(Value value) {
  if (varies(value))
    return stacks.lookup(value);
  return t.broadcast(value, t.getCommon({t.iota(count, 0, getRank(value) + 1), value}));
}

Value Mapper::swapFirstAxes(Value tensor) {
  SmallVector<int64_t> order = llvm::to_vector(llvm::seq(getRank(tensor)));
  std::swap(order[0], order[1]);
  return t.transpose(tensor, order);
}

bool Mapper::varies(Operation *op) const {
  if (isa<RecurOp>(op))
    return llvm::any_of(getUsedValues(op), [&](Value used) { return varies(used); });
  return llvm::any_of(op->getOpOperands(),
                      [&](OpOperand &use) { return varies(use.get()) && readsElements(use); });
}

/// The steps stay on axis 0, so the new axis comes second in all that is stepped over.
void Mapper::mapLoop(RecurOp op) {
  Values init, replayed, inputs, slices;
  for (Value first : op.getInit()) {
    init.push_back(getStack(first));
    slices.push_back(makeEmpty(first, 0));
  }
  for (Value kept : op.getReplayed())
    replayed.push_back(swapFirstAxes(getStack(kept)));
  for (Value input : op.getInputs())
    inputs.push_back(varies(input) ? swapFirstAxes(getStack(input)) : input);
  for (Value stack : join(op.getReplayed(), op.getInputs()))
    slices.push_back(makeEmpty(stack, 1));

  size_t states = init.size() + replayed.size();
  auto step = [&](ValueRange x) {
    for (auto [number, slice] : llvm::enumerate(slices)) {
      if (number < states || varies(op.getInputs()[number - states]))
        stacks.map(slice, x[number]);
      else
        slice = x[number];
    }
    Values yielded = cloneBody(e, op.getStep(), slices);
    Block *body = cast<BlockArgument>(x.front()).getOwner();
    {
      OpBuilder::InsertionGuard guard(e);
      mapOps(listOps(body->begin(), body->end()));
    }
    Values all = llvm::map_to_vector(yielded, [&](Value value) { return getStack(value); });
    return Yields{Values(ArrayRef(all).take_front(init.size())),
                  Values(ArrayRef(all).slice(init.size(), replayed.size())),
                  Values(ArrayRef(all).drop_front(states))};
  };
  RecurOp made = createRecur(t, {init, inputs, op.getReverse(), replayed, op.getInterval()}, step);
  if (op.getKeeps())
    keepStates(made, op.getIntervalOrOne());
  e.setInsertionPointAfter(made);
  int64_t stated = getConstantIntValue(count).value_or(ShapedType::kDynamic);
  for (auto [result, stack] : llvm::zip_equal(op->getResults(), made->getResults()))
    stacks.map(result, t.cast(result.getResultNumber() < init.size() ? stack : swapFirstAxes(stack),
                              getStackType(result, stated).getShape()));
}

void Mapper::mapOps(ArrayRef<Operation *> ops) {
  for (Operation *op : ops) {
    if (!varies(op))
      continue;
    e.setLoc(op->getLoc());
    // What is asserted must hold in every slice.
    if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
      e.setInsertionPoint(op);
      extract.getTensorMutable().set(
          t.dropUnits(t.reduce(Combiner::And, getStack(extract.getTensor()), 0), 0));
      continue;
    }
    auto loop = dyn_cast<RecurOp>(op);
    if (isa<CompactOp>(op) || (loop && loop.getHeads())) {
      // Each of these becomes several ops, between two that stay.
      Block::iterator before = std::prev(op->getIterator()), after = std::next(op->getIterator());
      e.setInsertionPoint(op);
      loop ? expandHeads(t, loop) : expandCompact(t, cast<CompactOp>(op));
      mapOps(listOps(std::next(before), after));
      continue;
    }
    e.setInsertionPointAfter(op);
    replaced.push_back(op);
    loop ? mapLoop(loop) : stackOp(t, op, count, stacks);
  }
}

Value Mapper::scatterInTurn(ScatterOp op) {
  Value like = t.getCommon({t.toRank(op.getValues(), 1), t.toRank(op.getIndices(), 1)});
  auto flatten = [&](Value operand) {
    Value stack = getStack(operand);
    stack = t.addUnits(stack, llvm::to_vector(llvm::seq<int64_t>(1, 3 - getRank(stack))));
    return t.merge(t.broadcast(stack, t.getCommon({stack, like})), {0, 1});
  };
  return t.scatter(op.getCombiner(), flatten(op.getValues()), op.getBase(),
                   flatten(op.getIndices()), 0);
}

void Mapper::eraseUnusedSlices() {
  for (Operation *op : llvm::reverse(replaced))
    if (op->use_empty())
      op->erase();
}

/// Gives the results their stacks, but for those that overwrite an argument which has none.
static LogicalResult returnStacks(func::FuncOp program, ArrayRef<int64_t> mapped, Mapper &mapper) {
  Operation *returns = &program.front().back();
  DenseMap<int64_t, BlockArgument> shared;
  for (BlockArgument argument : program.getArguments())
    if (auto alias = program.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), aliasAttrName);
        alias && !llvm::is_contained(mapped, argument.getArgNumber()))
      shared[alias.getInt()] = argument;
  for (OpOperand &result : returns->getOpOperands()) {
    BlockArgument argument = shared.lookup(result.getOperandNumber());
    auto scatter = result.get().getDefiningOp<ScatterOp>();
    if (!argument)
      result.set(mapper.getStack(result.get()));
    else if (!mapper.varies(result.get()))
      continue;
    else if (scatter && scatter.getBase() == argument && getRank(argument) == 1)
      result.set(mapper.scatterInTurn(scatter));
    else
      return emitError(result.get().getLoc())
             << "each slice would write this over argument " << argument.getArgNumber()
             << ", which they all share; map over that argument too";
  }
  program.setType(FunctionType::get(program.getContext(), program.front().getArgumentTypes(),
                                    returns->getOperandTypes()));
  return success();
}

static LogicalResult vmap(func::FuncOp program, ArrayRef<int64_t> mapped) {
  Block &block = program.front();
  SmallVector<Operation *> ops = listOps(block.begin(), std::prev(block.end()));
  SmallVector<SmallVector<OpOperand *>> uses;
  for (int64_t number : mapped) {
    BlockArgument argument = block.getArgument(number);
    uses.emplace_back(llvm::make_pointer_range(argument.getUses()));
    argument.setType(getStackType(argument, ShapedType::kDynamic));
  }
  Emitter e(program.getLoc(), &block);
  e.setInsertionPointToStart(&block);
  Tensors t(e);
  OpFoldResult count = t.getSizes(block.getArgument(mapped.front())).front();
  Mapper mapper(e, count);
  for (auto [number, own] : llvm::zip_equal(mapped, uses)) {
    Value stack = block.getArgument(number);
    if (number != mapped.front())
      cf::AssertOp::create(
          e, e.toBits(t.toIndex(t.getSizes(stack).front())).equals(e.toBits(t.toIndex(count))),
          llvm::formatv("arguments {0} and {1} differ in size on axis 0; give each as many slices",
                        mapped.front(), number)
              .str());
    Value slice = mapper.makeSlice(stack);
    for (OpOperand *use : own)
      use->set(slice);
  }
  mapper.mapOps(ops);
  e.setInsertionPoint(&block.back());
  if (failed(returnStacks(program, mapped, mapper)))
    return failure();
  mapper.eraseUnusedSlices();
  return success();
}

namespace {
struct VmapPrograms : impl::KernelVmapProgramsBase<VmapPrograms> {
  using Base::Base;
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (func::FuncOp program : getPrograms(getOperation()))
      if (failed(addMapped(program, symbols)))
        return signalPassFailure();
  }

private:
  LogicalResult addMapped(func::FuncOp program, SymbolTable &symbols);
};
} // namespace

LogicalResult VmapPrograms::addMapped(func::FuncOp program, SymbolTable &symbols) {
  SmallVector<int64_t> tensors, mapped;
  for (auto [number, type] : llvm::enumerate(program.getArgumentTypes()))
    if (isa<RankedTensorType>(type))
      tensors.push_back(static_cast<int64_t>(number));
  for (int64_t number : arguments) {
    if (!llvm::is_contained(tensors, number) || llvm::is_contained(mapped, number))
      return emitError(program.getLoc())
             << "'" << program.getName() << "' cannot be mapped over argument " << number
             << "; name each at most once, among its tensor arguments: " << tensors;
    mapped.push_back(number);
  }
  if (tensors.empty())
    return emitError(program.getLoc())
           << "'" << program.getName() << "' has no tensor argument to map over; give it one";
  std::string name = program.getName().str() + "_vmap";
  if (Operation *taken = symbols.lookup(name))
    return emitError(taken->getLoc())
           << "mapping '" << program.getName() << "' needs the name '" << name << "'; rename this";
  func::FuncOp copy = program.clone();
  copy.setName(name);
  copy->setDiscardableAttrs({NamedAttribute(derivedAttrName, UnitAttr::get(&getContext()))});
  symbols.insert(copy, std::next(program->getIterator()));
  // The second time, it checks the new ranks against the limit.
  return success(succeeded(expandPrograms(getOperation(), copy)) &&
                 succeeded(vmap(copy, mapped.empty() ? tensors : mapped)) &&
                 succeeded(expandPrograms(getOperation(), copy)));
}

} // namespace kernelfuse::kernel
