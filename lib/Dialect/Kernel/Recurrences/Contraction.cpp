// Contracts multiplications and additions across the maps of a step. A gradient replays the whole
// step, so that, like a body, it rounds alike wherever it stands.

#include "Steps.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/IR/CloneBody.h"

using namespace mlir;

namespace kernelfuse::kernel {

/// The step's map that gives a term of a sum in `map`, if that ends in a multiplication.
static MapOp findProduct(MapOp map, Value term) {
  auto argument = dyn_cast<BlockArgument>(term);
  if (!argument || argument.getOwner()->getParentOp() != map)
    return {};
  auto product = map.getInputs()[argument.getArgNumber()].getDefiningOp<MapOp>();
  return product && product->getBlock() == map->getBlock() && product.getNumResults() == 1 &&
                 product.getBody().front().back().getOperand(0).getDefiningOp<arith::MulFOp>()
             ? product
             : MapOp();
}

static void inlineProduct(MapOp map, BlockArgument term, MapOp product) {
  Block &body = map.getBody().front(), &own = product.getBody().front();
  map.getInputsMutable().append(product.getInputs());
  Values arguments = llvm::map_to_vector(own.getArguments(), [&](BlockArgument argument) -> Value {
    return body.addArgument(argument.getType(), argument.getLoc());
  });
  OpBuilder builder = OpBuilder::atBlockBegin(&body);
  term.replaceAllUsesWith(cloneBody(builder, own, arguments).front());
  map.getInputsMutable().erase(term.getArgNumber());
  body.eraseArgument(term.getArgNumber());
}

void contractStep(RecurOp op) {
  Block &step = op.getStep();
  DenseSet<Value> carried = findFollowers(step, join(op.getStates(), op.getReplayedStates()));
  // A product that needs no state is better computed ahead, unless it is larger than its factors.
  auto rank = [&](Value term, MapOp product) {
    if (!product || !product->hasOneUse() || !term.hasOneUse())
      return 0;
    if (carried.contains(product.getResult(0)))
      return 2;
    return llvm::is_contained(product.getInputs().getTypes(), product.getType(0)) ? 0 : 1;
  };
  for (MapOp map : step.getOps<MapOp>())
    for (Operation &sum : llvm::make_early_inc_range(map.getBody().front())) {
      if (!isa<arith::AddFOp, arith::SubFOp>(sum) || getBitWidth(sum.getResult(0).getType()) < 32)
        continue;
      std::array<Value, 2> terms{sum.getOperand(0), sum.getOperand(1)};
      std::array products{findProduct(map, terms[0]), findProduct(map, terms[1])};
      size_t side = rank(terms[1], products[1]) > rank(terms[0], products[0]) ? 1 : 0;
      // Equal products must cancel.
      if (rank(terms[side], products[side]) == 0 || (isa<arith::SubFOp>(sum) && products[1 - side]))
        continue;
      inlineProduct(map, cast<BlockArgument>(terms[side]), products[side]);
      contractSum(&sum, /*isInCombiner=*/false);
    }
  eraseUnused(step);
}

} // namespace kernelfuse::kernel
