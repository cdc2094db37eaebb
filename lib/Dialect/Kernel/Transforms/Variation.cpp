// Follows iotas and constants through views and maps. It takes
// positions, and sums and small multiples of them, to fit 64 bits.

#include "Variation.h"

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kernelfuse::kernel {

static constexpr int maxVisits = 64;
static constexpr int64_t maxFactor = 1 << 16;

using Known = DenseMap<Value, Variation>;

static bool isWide(Type type) { return type.isIndex() || type.isInteger(64); }

static std::optional<int64_t> getConstant(Value value) {
  APInt constant;
  return matchPattern(value, m_ConstantInt(&constant)) ? constant.trySExtValue() : std::nullopt;
}

/// A scalar that is defined outside any body.
static Variation ofScalar(Value value) {
  if (auto cast = value.getDefiningOp<arith::IndexCastOp>(); cast && isWide(cast.getType()))
    value = cast.getIn();
  std::optional<int64_t> constant = getConstant(value);
  return {.isConstant = true,
          .isNonNegative = value.getDefiningOp<tensor::DimOp>() ||
                           (constant && *constant >= 0 && llvm::isInt<48>(*constant))};
}

static Variation ofScalarOp(Operation *op, const Known &known) {
  auto of = [&](Value value) { return known.lookup_or(value, ofScalar(value)); };
  if (op->getNumRegions() > 0)
    return {};
  if (isa<arith::ConstantOp>(op))
    return ofScalar(op->getResult(0));
  auto all = llvm::map_to_vector(op->getOperands(), of);
  Variation result{.isConstant = llvm::all_of(all, std::mem_fn(&Variation::isConstant))};
  bool areNonNegative = llvm::all_of(all, std::mem_fn(&Variation::isNonNegative)),
       wide = op->getNumResults() == 1 && isWide(op->getResult(0).getType());
  if (isa<arith::ExtSIOp, arith::ExtUIOp>(op) || (isa<arith::IndexCastOp>(op) && wide))
    return all[0];
  if (isa<arith::AddIOp, arith::SubIOp, arith::XOrIOp>(op)) {
    result.isDistinct =
        (all[0].isDistinct && all[1].isConstant) || (all[0].isConstant && all[1].isDistinct);
    result.isNonNegative = wide && areNonNegative && !isa<arith::SubIOp>(op);
  } else if (isa<arith::MulIOp>(op) && wide) {
    for (unsigned side : {0, 1})
      if (std::optional<int64_t> factor = getConstant(op->getOperand(side));
          factor && *factor != 0 && *factor > -maxFactor && *factor < maxFactor)
        result = {result.isConstant, all[1 - side].isDistinct, areNonNegative};
  } else if (auto select = dyn_cast<arith::SelectOp>(op)) {
    // As where a negative index is made to count from the end.
    auto test = select.getCondition().getDefiningOp<arith::CmpIOp>();
    if (test && test.getPredicate() == arith::CmpIPredicate::slt &&
        getConstant(test.getRhs()) == 0 && of(test.getLhs()).isNonNegative)
      return all[2];
  }
  return result;
}

static Variation ofConstant(DenseIntElementsAttr values, int64_t fromEnd) {
  DenseSet<APInt> different(llvm::from_range, values);
  return {.isDistinct = std::ssize(different) == values.size() &&
                        values.getType().getShape().drop_back(fromEnd).back() > 1,
          .isNonNegative = llvm::none_of(values, [](const APInt &value) {
            return value.isNegative() || value.getActiveBits() > 47;
          })};
}

static int64_t countSpread(ArrayRef<int64_t> shape) {
  return llvm::count_if(shape, [](int64_t size) { return size != 1; });
}

/// Where a reshape only adds or drops dimensions of size 1, the source's dimension. Else -1.
static int64_t findReshaped(ArrayRef<int64_t> from, ArrayRef<int64_t> to, int64_t fromEnd) {
  if (countSpread(from) == countSpread(to))
    for (int64_t own = 0; own < std::ssize(from); ++own)
      if (countSpread(from.take_back(own + 1)) > countSpread(to.take_back(fromEnd)))
        return own;
  return -1;
}

static Variation find(Value value, int64_t fromEnd, int &visits) {
  if (!isa<TensorType>(value.getType()))
    return ofScalar(value);
  ArrayRef<int64_t> shape = getShape(value.getType());
  if (fromEnd >= std::ssize(shape) || shape.drop_back(fromEnd).back() == 1)
    return {.isConstant = true};
  if (!value.getDefiningOp() || ++visits > maxVisits)
    return {};
  return llvm::TypeSwitch<Operation *, Variation>(value.getDefiningOp())
      .Case([&](tensor::SplatOp splat) { return ofScalar(splat.getInput()); })
      .Case([&](tensor::EmptyOp) { return Variation{.isConstant = true}; })
      .Case([&](tensor::CastOp cast) { return find(cast.getSource(), fromEnd, visits); })
      .Case([&](arith::ConstantOp constant) {
        auto values = dyn_cast<DenseIntElementsAttr>(constant.getValue());
        return values ? ofConstant(values, fromEnd) : Variation();
      })
      .Case([&](IotaOp iota) {
        int64_t axis = iota.getAxisAttr().getInt();
        Type element = iota.getType().getElementType();
        bool isAlong = axis == std::ssize(shape) - 1 - fromEnd,
             fits = isWide(element) || (ShapedType::isStatic(shape[axis]) &&
                                        llvm::isIntN(element.getIntOrFloatBitWidth(), shape[axis]));
        return Variation{!isAlong, isAlong && fits, fits};
      })
      .Case<tensor::ExpandShapeOp, tensor::CollapseShapeOp>([&](auto reshape) {
        int64_t own = findReshaped(reshape.getSrcType().getShape(), shape, fromEnd);
        return own < 0 ? Variation() : find(reshape.getSrc(), own, visits);
      })
      .Case([&](tensor::ExtractSliceOp slice) {
        int64_t stride = slice.getStaticStrides().drop_back(fromEnd).back();
        return slice.getDroppedDims().none() && ShapedType::isStatic(stride) && stride != 0
                   ? find(slice.getSource(), fromEnd, visits)
                   : Variation();
      })
      .Case([&](MapOp map) {
        Block &body = map.getBody().front();
        Known known;
        for (auto [input, argument] : llvm::zip(map.getInputs(), body.getArguments()))
          known[argument] = find(input, fromEnd, visits);
        for (Operation &op : body.without_terminator())
          for (Variation made = ofScalarOp(&op, known); Value result : op.getResults())
            known[result] = made;
        Value yielded = body.back().getOperand(cast<OpResult>(value).getResultNumber());
        return known.lookup_or(yielded, ofScalar(yielded));
      })
      .Default(Variation());
}

Variation findVariation(Value value, int64_t fromEnd) {
  int visits = 0;
  return find(value, fromEnd, visits);
}

} // namespace kernelfuse::kernel
