// Follows each result back along floats, into the bodies of maps and of steps.

#include "Dependence.h"

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Dialect/Kernel/IR/Tensors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace kernelfuse {

static Value getYielded(Operation *op, unsigned number) {
  return op->getRegion(0).front().back().getOperand(number);
}

/// Its results are what its step yields, one for one.
static bool isPlainLoop(Operation *op) {
  auto loop = dyn_cast<kernel::RecurOp>(op);
  return loop && !loop.getInterval();
}

static SmallVector<Value> listSources(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    Operation *owner = argument.getOwner()->getParentOp();
    unsigned number = argument.getArgNumber();
    if (isa<func::FuncOp>(owner))
      return {};
    auto loop = dyn_cast<kernel::RecurOp>(owner);
    if (loop && number < loop.getInit().size())
      return {owner->getOperand(number), getYielded(owner, number)};
    return {owner->getOperand(number)};
  }
  Operation *op = value.getDefiningOp();
  unsigned number = cast<OpResult>(value).getResultNumber();
  if (isa<kernel::StopGradientOp>(op))
    return {};
  // With no steps, a final state is the first.
  if (isPlainLoop(op) && number < cast<kernel::RecurOp>(op).getInit().size())
    return {op->getOperand(number), getYielded(op, number)};
  if (isa<kernel::MapOp>(op) || isPlainLoop(op))
    return {getYielded(op, number)};
  SetVector<Value> read;
  for (OpOperand &use : op->getOpOperands())
    if (kernel::readsElements(use))
      read.insert(use.get());
  getUsedValuesDefinedAbove(op->getRegions(), read);
  return read.takeVector();
}

/// Whether it only moves or converts its sources.
static bool hasNoSlope(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return !isa<kernel::RecurOp>(value.getParentBlock()->getParentOp());
  return isa<arith::ExtFOp, arith::TruncFOp, kernel::StopGradientOp>(op) || isPlainLoop(op) ||
         (isa<kernel::IndexedOpInterface>(op) && !isa<kernel::CollectiveOpInterface>(op));
}

/// The floats that it is made of, as far back as `passes` allows.
static SetVector<Value> traceBack(Value value, function_ref<bool(Value)> passes) {
  SetVector<Value> reached;
  auto reach = [&](Value next) {
    if (isa<FloatType>(getElementTypeOrSelf(next)))
      reached.insert(next);
  };
  reach(value);
  for (size_t next = 0; next < reached.size(); ++next)
    if (passes(reached[next]))
      llvm::for_each(listSources(reached[next]), reach);
  return reached;
}

/// All results of a scan are differentiated together.
static Value getRepresentative(Value value) {
  Operation *op = value.getDefiningOp();
  return isa_and_nonnull<kernel::CollectiveOpInterface>(op) ? op->getResult(0) : value;
}

SmallVector<Dependence> findDependences(func::FuncOp program) {
  OperandRange results = program.front().back().getOperands();
  SmallVector<Dependence> found(results.size());
  DenseMap<Value, SetVector<unsigned>> users;
  SetVector<unsigned> floats;
  for (auto [number, result] : llvm::enumerate(results)) {
    for (Value value : traceBack(result, [](Value) { return true; })) {
      floats.insert(number);
      users[getRepresentative(value)].insert(number);
      if (auto argument = dyn_cast<BlockArgument>(value);
          argument && argument.getOwner() == &program.front())
        found[number].arguments.push_back(argument.getArgNumber());
    }
    llvm::sort(found[number].arguments);
  }
  for (unsigned number : floats) {
    SmallVector<unsigned> &within = found[number].within;
    within.assign(floats.begin(), floats.end());
    llvm::erase(within, number);
    for (Value value : traceBack(results[number], hasNoSlope))
      if (!hasNoSlope(value) && !listSources(value).empty())
        llvm::erase_if(within, [&own = users[getRepresentative(value)]](unsigned other) {
          return !own.contains(other);
        });
  }
  return found;
}

} // namespace kernelfuse
