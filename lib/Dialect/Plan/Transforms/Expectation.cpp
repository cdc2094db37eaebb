// The values that the host will most likely have.

#include "Expectation.h"

#include "kernelfuse/IR/PostOrder.h"
#include "kernelfuse/Support/Limits.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;

namespace kernelfuse::plan {

static constexpr int64_t roundSize = 128;

Expectation::Expectation(ProgramOp program) : signature(program.getSignature()) {
  for (ResultOp result : program.getOps<ResultOp>())
    results[result.getNumber()] = result;
  for (CheckOp check : program.getOps<CheckOp>()) {
    auto test = check.getCondition().getDefiningOp<arith::CmpIOp>();
    if (!test || test.getPredicate() != arith::CmpIPredicate::eq)
      continue;
    for (unsigned side : {1, 0})
      if (auto size = test->getOperand(side).getDefiningOp<SizeOp>())
        if (std::optional<int64_t> other = get(test->getOperand(1 - side))) {
          sizes.try_emplace({size.getNumber(), size.getDimension()}, *other);
          break;
        }
  }
  known.clear();
}

std::optional<int64_t> Expectation::getSize(unsigned operand, unsigned dimension) {
  if (operand >= signature.getNumInputs()) {
    ResultOp result = results.lookup(operand - signature.getNumInputs());
    return result && dimension < result.getSizes().size() ? get(result.getSizes()[dimension]) : 1;
  }
  auto type = dyn_cast<RankedTensorType>(signature.getInput(operand));
  if (!type || dimension >= type.getRank())
    return 1;
  return type.isDynamicDim(dimension) ? sizes.lookup_or({operand, dimension}, roundSize)
                                      : type.getDimSize(dimension);
}

Attribute Expectation::evaluate(Operation *op) {
  auto toAttribute = [&](std::optional<int64_t> value) {
    return value ? Builder(op).getI64IntegerAttr(*value) : Attribute();
  };
  if (isa<AddressOp, TemporaryOp, ConstantOp>(op))
    return toAttribute(0);
  if (auto size = dyn_cast<SizeOp>(op))
    return toAttribute(getSize(size.getNumber(), size.getDimension()));
  if (auto stride = dyn_cast<StrideOp>(op)) {
    std::optional<int64_t> product = 1;
    for (unsigned d = stride.getDimension() + 1; d < maxRank && product; ++d) {
      std::optional<int64_t> size = getSize(stride.getNumber(), d);
      product = size ? llvm::checkedMul(*product, *size) : std::nullopt;
    }
    return toAttribute(product);
  }
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) { return known.lookup(x); });
  if (op->getNumResults() != 1 || llvm::is_contained(operands, Attribute()))
    return {};
  // A folder may change its op, so it gets a copy.
  OwningOpRef<Operation *> copy = op->clone();
  SmallVector<OpFoldResult> folded;
  if (failed(copy->fold(operands, folded)) || folded.empty())
    return {};
  auto value = dyn_cast<Value>(folded.front());
  return value ? known.lookup(value) : cast<Attribute>(folded.front());
}

std::optional<int64_t> Expectation::get(Value value) {
  auto enter = [&](Value next, SmallVectorImpl<Value> &operands) {
    if (!next.getDefiningOp() || known.contains(next))
      return false;
    llvm::append_range(operands, next.getDefiningOp()->getOperands());
    return true;
  };
  visitPostOrder<Value>(value, enter, [&](Value next) {
    Attribute expected = evaluate(next.getDefiningOp());
    known[next] = expected;
  });
  auto integer = dyn_cast_if_present<IntegerAttr>(known.lookup(value));
  return integer ? std::optional(integer.getValue().getSExtValue()) : std::nullopt;
}

} // namespace kernelfuse::plan
