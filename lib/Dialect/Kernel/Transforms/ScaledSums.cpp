// The state of `logaddexp`.

#include "kernelfuse/Dialect/Kernel/Transforms/ScaledSums.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;

namespace kernelfuse::kernel {

Values addScaledSums(Emitter &e, ValueRange earlier, ValueRange later) {
  size_t count = earlier.size() / 2;
  Values state(earlier.size());
  for (size_t i = 0; i < count; ++i) {
    auto number = [&](double value) -> Value {
      return arith::ConstantOp::create(e, e.getFloatAttr(earlier[i].getType(), value));
    };
    // The base-2 exponential is cheaper, and this product rounds no worse than the difference.
    Value distance = math::AbsFOp::create(e, arith::SubFOp::create(e, earlier[i], later[i]));
    Value gap = arith::MulFOp::create(e, distance, number(-std::numbers::log2e));
    // Equal infinities have no difference, and take 0.
    Value scale = math::Exp2Op::create(e, arith::MinNumFOp::create(e, gap, number(0)));
    Int rises = e(arith::CmpFOp::create(e, arith::CmpFPredicate::OLT, earlier[i], later[i]));
    Value ofHigher = e.select(rises, later[count + i], earlier[count + i]),
          ofLower = e.select(rises, earlier[count + i], later[count + i]);
    state[i] = arith::MaximumFOp::create(e, earlier[i], later[i]);
    state[count + i] =
        arith::AddFOp::create(e, ofHigher, math::FmaOp::create(e, ofLower, scale, scale));
  }
  return state;
}

Values takeLogarithms(Emitter &e, ValueRange state) {
  Values results;
  for (auto [top, excess] : llvm::zip(state, state.drop_front(state.size() / 2)))
    results.push_back(arith::AddFOp::create(e, top, math::Log1pOp::create(e, excess)));
  return results;
}

} // namespace kernelfuse::kernel
