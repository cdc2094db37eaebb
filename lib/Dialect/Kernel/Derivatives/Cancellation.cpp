// Finds a maximum that cancels out, as the one that a softmax subtracts. Its derivative is 0, but
// computing that would take reductions, and leave their rounding errors in one element.

#include "Differentiation.h"
#include "kernelfuse/IR/UsedValues.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <set>

using namespace mlir;

namespace kernelfuse::kernel {

namespace {
/// If the maximum grows by c, a value gains `shift` times c, or is multiplied by exp(`scale` c).
struct Change {
  int shift = 0, scale = 0;
  bool operator==(const Change &) const = default;
};
using Changes = DenseMap<Value, Change>;
} // namespace

static std::optional<Change> followScalar(Operation *op, const Changes &changes) {
  auto get = [&](unsigned number) { return changes.lookup(op->getOperand(number)); };
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return get(0);
  if (isa<math::ExpOp>(op) && get(0).scale == 0)
    return Change{.scale = get(0).shift};
  if (isa<math::LogOp>(op) && get(0).shift == 0)
    return Change{.shift = get(0).scale};
  int sign = isa<arith::SubFOp, arith::DivFOp>(op) ? -1 : 1;
  if (isa<arith::AddFOp, arith::SubFOp>(op) && get(0).scale == get(1).scale)
    return Change{get(0).shift + sign * get(1).shift, get(0).scale};
  if (isa<arith::MulFOp, arith::DivFOp>(op) && get(0).shift == 0 && get(1).shift == 0)
    return Change{.scale = get(0).scale + sign * get(1).scale};
  return std::nullopt;
}

/// Notes how the op's results change, and gives false if that is not known.
static bool follow(Operation *op, ReduceOp maximum, Changes &changes) {
  auto note = [&](ValueRange from, ValueRange to) {
    for (auto [source, target] : llvm::zip(from, to))
      if (Change change = changes.lookup(source); change != Change())
        changes[target] = change;
    return true;
  };
  if (auto sum = dyn_cast<ReduceOp>(op))
    return sum.getCombiner() == Combiner::Add && op->getNumOperands() == 1 &&
           changes.lookup(op->getOperand(0)).shift == 0 && sum.getAxes() == maximum.getAxes() &&
           getRank(op->getOperand(0)) == getRank(maximum.getResult(0)) &&
           note(op->getOperands(), op->getResults());
  auto map = dyn_cast<MapOp>(op);
  if (!map)
    return isa<tensor::DimOp>(op) ||
           (isa<tensor::CastOp>(op) && note(op->getOperands(), op->getResults()));
  Block &body = map.getBody().front();
  note(map.getInputs(), body.getArguments());
  for (Operation &inner : body.without_terminator()) {
    if (llvm::none_of(getUsedValues(&inner), [&](Value used) { return changes.contains(used); }))
      continue;
    // A long chain of squares would overflow.
    std::optional<Change> change = followScalar(&inner, changes);
    if (!change || std::abs(change->shift) + std::abs(change->scale) > 1 << 16)
      return false;
    if (change != Change())
      changes[inner.getResult(0)] = *change;
  }
  return note(body.back().getOperands(), op->getResults());
}

bool cancelsOut(Operation *op) {
  auto maximum = dyn_cast<ReduceOp>(op);
  if (!maximum || maximum.getCombiner() != Combiner::Max || op->getNumResults() != 1)
    return false;
  Changes changes{{op->getResult(0), {.shift = 1}}};
  auto isEarlier = [](Operation *one, Operation *other) { return one->isBeforeInBlock(other); };
  std::set<Operation *, decltype(isEarlier)> pending{op};
  for (Operation *next : pending) {
    if (next != op && !follow(next, maximum, changes))
      return false;
    for (Value result : next->getResults())
      for (Operation *user : result.getUsers())
        if (changes.contains(result))
          pending.insert(op->getBlock()->findAncestorOpInBlock(*user));
  }
  return true;
}

} // namespace kernelfuse::kernel
