// Interval arithmetic on the ops of which gates are made.

#include "Ranges.h"

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kernelfuse::kernel {

static constexpr int maxVisits = 64;

static Range span(std::initializer_list<double> ends) {
  return llvm::any_of(ends, [](double end) { return std::isnan(end); })
             ? Range()
             : Range{std::min(ends), std::max(ends)};
}

static Range add(Range a, Range b) { return span({a.low + b.low, a.high + b.high}); }
static Range negate(Range a) { return {-a.high, -a.low}; }

static Range multiply(Range a, Range b) {
  auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  return span(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
}

static Range ofOp(Operation *op, ArrayRef<Range> x) {
  using namespace arith;
  return llvm::TypeSwitch<Operation *, Range>(op)
      .Case<ExtFOp, TruncFOp, tensor::SplatOp, tensor::CastOp, tensor::ExpandShapeOp,
            tensor::CollapseShapeOp, tensor::ExtractSliceOp, linalg::TransposeOp,
            linalg::BroadcastOp>([&](auto) { return x[0]; })
      .Case([&](UIToFPOp cast) {
        return cast.getIn().getType().isInteger(1) ? Range{0, 1} : Range();
      })
      .Case([&](NegFOp) { return negate(x[0]); })
      .Case([&](AddFOp) { return add(x[0], x[1]); })
      .Case([&](SubFOp) { return add(x[0], negate(x[1])); })
      .Case([&](MulFOp) { return multiply(x[0], x[1]); })
      .Case([&](math::FmaOp) { return add(multiply(x[0], x[1]), x[2]); })
      .Case([&](DivFOp) {
        return x[1].low > 0 ? multiply(x[0], {1 / x[1].high, 1 / x[1].low}) : Range();
      })
      .Case([&](SelectOp) { return span({x[1].low, x[1].high, x[2].low, x[2].high}); })
      .Case([&](MaximumFOp) {
        return Range{std::max(x[0].low, x[1].low), std::max(x[0].high, x[1].high)};
      })
      .Case([&](MinimumFOp) {
        return Range{std::min(x[0].low, x[1].low), std::min(x[0].high, x[1].high)};
      })
      .Case([&](math::AbsFOp) { return Range{0, x[0].getLargest()}; })
      .Case([&](math::ExpOp) { return Range{std::exp(x[0].low), std::exp(x[0].high)}; })
      .Case([&](math::Exp2Op) { return Range{std::exp2(x[0].low), std::exp2(x[0].high)}; })
      .Case<math::TanhOp, math::SinOp, math::CosOp, math::ErfOp>([&](auto) { return Range{-1, 1}; })
      .Default(Range());
}

static std::optional<Range> ofConstant(Value value) {
  APFloat known(0.0);
  if (!matchPattern(value, m_ConstantFloat(&known)) || known.isNaN())
    return std::nullopt;
  return Range{known.convertToDouble(), known.convertToDouble(), /*isDiscrete=*/true};
}

static Range follow(Operation *op, function_ref<Range(Value)> find) {
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return isa<FloatType>(getElementTypeOrSelf(operand)) ? find(operand)
                                                         : Range{.isDiscrete = true};
  });
  Range made = ofOp(op, operands);
  made.isDiscrete = llvm::all_of(operands, std::mem_fn(&Range::isDiscrete));
  return made;
}

SmallVector<Range> findRanges(Block &body, ArrayRef<Range> arguments) {
  DenseMap<Value, Range> known;
  for (auto [argument, range] : llvm::zip_equal(body.getArguments(), arguments))
    known[argument] = range;
  auto find = [&](Value value) { return ofConstant(value).value_or(known.lookup(value)); };
  for (Operation &op : body.without_terminator())
    if (op.getNumResults() == 1)
      known[op.getResult(0)] = follow(&op, find);
  return llvm::map_to_vector(body.back().getOperands(), find);
}

static Range find(Value value, int &visits) {
  if (std::optional<Range> constant = ofConstant(value))
    return *constant;
  if (!value.getDefiningOp() || ++visits > maxVisits)
    return {};
  auto findEarlier = [&](Value operand) { return find(operand, visits); };
  if (auto map = value.getDefiningOp<MapOp>())
    return findRanges(
        map.getBody().front(),
        llvm::map_to_vector(map.getInputs(), findEarlier))[cast<OpResult>(value).getResultNumber()];
  return follow(value.getDefiningOp(), findEarlier);
}

Range findRange(Value value) {
  int visits = 0;
  return find(value, visits);
}

} // namespace kernelfuse::kernel
