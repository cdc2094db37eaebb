// The derivatives of kernel.map: a map whose body is the derivative of the body.

#include "Differentiation.h"
#include "kernelfuse/IR/CloneBody.h"

using namespace mlir;

namespace kernelfuse::kernel {

/// The copy takes the map's own results where it can, so that a backward pass may keep those and
/// not the operands.
static Linears differentiateBody(Differentiation &d, MapOp map, ValueRange seeded,
                                 ValueRange captured) {
  size_t count = map.getInputs().size();
  auto compute = [&](ValueRange x, ArrayRef<Linear> seeds) {
    Differentiation inner = d.nest();
    ValueRange arguments = x.take_front(count);
    for (auto [input, argument] : llvm::zip(map.getInputs(), arguments))
      if (d.isActive(input))
        inner.activate(argument);
    Values results;
    auto ops = inner.record([&] { results = cloneBody(d.e, map.getBody().front(), arguments); });
    bool isReverse = d.mode == Mode::Reverse;
    for (auto [value, seed] : llvm::zip_equal(isReverse ? ValueRange(results) : arguments, seeds))
      inner.add(value, seed);
    inner.sweep(ops);
    Linears made = inner.get(isReverse ? join(arguments, captured) : results);
    for (auto [result, known] : llvm::zip(results, x.drop_front(count)))
      if (inner.isActive(result) && llvm::is_contained(ops, result.getDefiningOp()))
        result.replaceAllUsesWith(known);
    return made;
  };
  return d.mapLinear(map.getResult(0), join(map.getInputs(), map.getOutputs()), d.get(seeded),
                     compute);
}

void MapOp::pullBack(Differentiation &d) {
  Values captured = d.getCaptured(*this);
  Linears cotangents = differentiateBody(d, *this, getOutputs(), captured);
  for (auto [value, cotangent] : llvm::zip_equal(join(getInputs(), captured), cotangents))
    d.addBroadcast(value, cotangent);
}

void MapOp::pushForward(Differentiation &d) {
  Linears tangents = differentiateBody(d, *this, getInputs(), {});
  for (auto [result, tangent] : llvm::zip_equal(getOutputs(), tangents))
    d.add(result, tangent);
}

} // namespace kernelfuse::kernel
