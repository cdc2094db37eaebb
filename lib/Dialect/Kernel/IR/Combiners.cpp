// What the named combiners mean.

#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kernelfuse::kernel {

Type getAccumulatorType(Type element) {
  return isa<Float16Type, BFloat16Type>(element) ? Float32Type::get(element.getContext()) : element;
}

Value convertAccumulator(OpBuilder &builder, Location loc, Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (type.getIntOrFloatBitWidth() > value.getType().getIntOrFloatBitWidth())
    return arith::ExtFOp::create(builder, loc, type, value);
  return arith::TruncFOp::create(builder, loc, type, value);
}

TypedAttr getIdentity(Combiner combiner, Type type) {
  if (isa<FloatType>(type)) {
    double infinity = std::numeric_limits<double>::infinity();
    if (combiner == Combiner::Add || combiner == Combiner::Mul)
      return FloatAttr::get(type, combiner == Combiner::Mul ? 1.0 : 0.0);
    return FloatAttr::get(type, combiner == Combiner::Min ? infinity : -infinity);
  }
  unsigned bits = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  switch (combiner) {
  case Combiner::Mul:
    return IntegerAttr::get(type, APInt(bits, 1));
  case Combiner::Min:
    return IntegerAttr::get(type, APInt::getSignedMaxValue(bits));
  case Combiner::Max:
    return IntegerAttr::get(type, APInt::getSignedMinValue(bits));
  case Combiner::UMin:
  case Combiner::And:
    return IntegerAttr::get(type, APInt::getAllOnes(bits));
  default:
    return IntegerAttr::get(type, APInt::getZero(bits));
  }
}

/// max + log1p(exp(-|a - b|)). Equal infinities have no difference, so equal values skip it.
static Value buildLogAddExp(ImplicitLocOpBuilder &b, Value earlier, Value later) {
  Value equal = arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, earlier, later);
  Value distance = math::AbsFOp::create(b, arith::SubFOp::create(b, earlier, later));
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(earlier.getType()));
  Value gap = arith::SelectOp::create(b, equal, zero, arith::NegFOp::create(b, distance));
  Value excess = math::Log1pOp::create(b, math::ExpOp::create(b, gap));
  return arith::AddFOp::create(b, arith::MaximumFOp::create(b, earlier, later), excess);
}

template <typename OnIntegers, typename OnFloats = OnIntegers>
static Value buildEither(ImplicitLocOpBuilder &b, Value earlier, Value later) {
  if (isa<FloatType>(earlier.getType()))
    return OnFloats::create(b, earlier, later);
  return OnIntegers::create(b, earlier, later);
}

Value buildNamedCombiner(OpBuilder &builder, Location loc, Combiner combiner, Value earlier,
                         Value later) {
  ImplicitLocOpBuilder b(loc, builder);
  switch (combiner) {
  case Combiner::Add:
    return buildEither<arith::AddIOp, arith::AddFOp>(b, earlier, later);
  case Combiner::Mul:
    return buildEither<arith::MulIOp, arith::MulFOp>(b, earlier, later);
  case Combiner::Min:
    return buildEither<arith::MinSIOp, arith::MinimumFOp>(b, earlier, later);
  case Combiner::Max:
    return buildEither<arith::MaxSIOp, arith::MaximumFOp>(b, earlier, later);
  case Combiner::UMin:
    return buildEither<arith::MinUIOp>(b, earlier, later);
  case Combiner::UMax:
    return buildEither<arith::MaxUIOp>(b, earlier, later);
  case Combiner::And:
    return buildEither<arith::AndIOp>(b, earlier, later);
  case Combiner::Or:
    return buildEither<arith::OrIOp>(b, earlier, later);
  case Combiner::Xor:
    return buildEither<arith::XOrIOp>(b, earlier, later);
  case Combiner::LogAddExp:
    return buildLogAddExp(b, earlier, later);
  }
  llvm_unreachable("every combiner is handled");
}

std::optional<Combiner> findNamedCombiner(Operation *op) {
  if (op->getNumResults() != 1)
    return std::nullopt;
  auto named = llvm::TypeSwitch<Operation *, std::optional<Combiner>>(op)
                   .Case<arith::AddIOp, arith::AddFOp>([](auto) { return Combiner::Add; })
                   .Case<arith::MulIOp, arith::MulFOp>([](auto) { return Combiner::Mul; })
                   .Case<arith::MinSIOp, arith::MinimumFOp>([](auto) { return Combiner::Min; })
                   .Case<arith::MaxSIOp, arith::MaximumFOp>([](auto) { return Combiner::Max; })
                   .Case([](arith::MinUIOp) { return Combiner::UMin; })
                   .Case([](arith::MaxUIOp) { return Combiner::UMax; })
                   .Case([](arith::AndIOp) { return Combiner::And; })
                   .Case([](arith::OrIOp) { return Combiner::Or; })
                   .Case([](arith::XOrIOp) { return Combiner::Xor; })
                   .Default(std::nullopt);
  if (op->getResult(0).getType().isInteger(1) &&
      !isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op))
    return std::nullopt;
  return named;
}

} // namespace kernelfuse::kernel
