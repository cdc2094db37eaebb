// Finds the values that depend on what is varied. No others get a derivative.

#include "Differentiation.h"
#include "Slopes.h"
#include "kernelfuse/IR/UsedValues.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kernelfuse::kernel {

void Differentiation::activate(Value value) {
  if (isa<FloatType>(getElementTypeOrSelf(value)) &&
      !llvm::is_contained(getShape(value.getType()), 0))
    active.insert(value);
}

Values Differentiation::getCaptured(Operation *op) const {
  SetVector<Value> captured;
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      for (Value value : getUsedValues(&inner))
        if (value.getParentRegion() != &region && isActive(value))
          captured.insert(value);
  return captured.takeVector();
}

void Differentiation::markActive(Operation *op) {
  if (isFlat(op) || llvm::none_of(getUsedValues(op), [&](Value used) { return isActive(used); }))
    return;
  auto pass = [&](ValueRange from, ValueRange to) {
    for (auto [source, target] : llvm::zip(from, to))
      if (isActive(source))
        activate(target);
  };
  auto run = [&](Block &body) {
    for (Operation &inner : body)
      markActive(&inner);
    pass(body.back().getOperands(), op->getResults());
  };
  auto combine = [&](auto combining) {
    for (ValueRange given : {combining.getInputs(), combining.getInit()})
      pass(given, op->getResults());
    // A part of the state may come to depend on another only after several steps.
    for (size_t known = 0; !combining.getBody().empty() && known != active.size();) {
      known = active.size();
      Block &body = combining.getBody().front();
      pass(join(op->getResults(), op->getResults()), body.getArguments());
      run(body);
    }
  };
  if (auto map = dyn_cast<MapOp>(op)) {
    pass(map.getInputs(), map.getBody().getArguments());
    run(map.getBody().front());
  } else if (auto scan = dyn_cast<ScanOp>(op)) {
    combine(scan);
  } else if (auto reduce = dyn_cast<ReduceOp>(op)) {
    combine(reduce);
  } else if (auto recur = dyn_cast<RecurOp>(op)) {
    pass(recur.getInit(), recur.getStates());
    pass(recur.getInputs(), recur.getSlices());
    for (size_t known = 0; known != active.size();) {
      known = active.size();
      run(recur.getStep());
      pass(recur.getNextStates(), recur.getStates());
    }
    pass(recur.getStates(), recur.getFinals());
  } else if (isa<scf::IfOp>(op)) {
    for (Region &branch : op->getRegions())
      llvm::for_each(branch, run);
  } else {
    for (Value result : op->getResults())
      activate(result);
  }
}

} // namespace kernelfuse::kernel
