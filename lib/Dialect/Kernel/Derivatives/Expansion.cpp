// Replaces kernel.vjp and kernel.jvp with the ops that compute them.

#include "Differentiation.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Derivatives.h"

#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kernelfuse::kernel {

FailureOr<Values> differentiateBlock(Block &block, ValueRange inputs, ValueRange outputs,
                                     ValueRange seeds, bool isForward, const SymbolTable &symbols) {
  Differentiation::Operations ops(llvm::make_pointer_range(block.without_terminator()));
  Emitter e(block.getParentOp()->getLoc(), &block);
  e.setInsertionPoint(block.getTerminator());
  Differentiation d(e, symbols, isForward ? Mode::Forward : Mode::Reverse);
  for (Value input : inputs)
    d.activate(input);
  for (Operation *op : ops)
    if (!cancelsOut(op))
      d.markActive(op);

  // These check each seed's sizes, and so stay even if nothing uses them.
  DenseSet<Operation *> kept(ops.begin(), ops.end());
  for (auto [value, given] : llvm::zip_equal(isForward ? inputs : outputs, seeds)) {
    Value seed = given;
    if (isa<TensorType>(value.getType())) {
      seed = d.t.conform(d.t.toRank(seed, getRank(value)), value);
      kept.insert(seed.getDefiningOp());
    }
    d.add(value, {seed});
  }
  d.sweep(ops);
  Values results = llvm::map_to_vector(isForward ? outputs : inputs, [&](Value value) {
    Value result = d.t.convert(d.getOrZeros(value), getElementTypeOrSelf(value));
    return d.t.toRank(result, getRank(value));
  });
  for (Value result : results)
    kept.insert(result.getDefiningOp());
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (op.getNumResults() > 0 && op.use_empty() && !kept.contains(&op))
      op.erase();
  return d.hasFailed() ? FailureOr<Values>() : results;
}

template <typename Op>
static LogicalResult expand(Op op, const SymbolTable &symbols) {
  Block &body = op.getBody().front();
  prepareRecurrences(body, isa<JvpOp>(*op));
  FailureOr<Values> results =
      differentiateBlock(body, body.getArguments(), body.back().getOperands(), op.getSeeds(),
                         isa<JvpOp>(*op), symbols);
  if (failed(results))
    return failure();
  IRRewriter rewriter(op);
  Operation *yield = body.getTerminator();
  yield->setOperands(*results);
  rewriter.inlineBlockBefore(&body, op, op.getInputs());
  rewriter.replaceOp(op, yield->getOperands());
  yield->erase();
  return success();
}

FailureOr<bool> expandDerivatives(func::FuncOp program, const SymbolTable &symbols) {
  // The inner ones come first.
  SmallVector<Operation *> found;
  program.walk([&](Operation *op) {
    if (isa<VjpOp, JvpOp>(op))
      found.push_back(op);
  });
  for (Operation *op : found)
    if (failed(isa<VjpOp>(op) ? expand(cast<VjpOp>(op), symbols)
                              : expand(cast<JvpOp>(op), symbols)))
      return failure();
  return !found.empty();
}

} // namespace kernelfuse::kernel
