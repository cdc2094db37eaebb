// What the named combiners mean.

#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"

#include "kernelfuse/Emit/Emitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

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

/// max + log1p(exp(-|a - b|)). Equal infinities have no difference, so equal values skip it.
static Value buildLogAddExp(ImplicitLocOpBuilder &b, Value earlier, Value later) {
  Value equal = arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, earlier, later);
  Value distance = math::AbsFOp::create(b, arith::SubFOp::create(b, earlier, later));
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(earlier.getType()));
  Value gap = arith::SelectOp::create(b, equal, zero, arith::NegFOp::create(b, distance));
  Value excess = math::Log1pOp::create(b, math::ExpOp::create(b, gap));
  return arith::AddFOp::create(b, arith::MaximumFOp::create(b, earlier, later), excess);
}

namespace {
/// How two values of one kind are combined. `op` is empty unless one op does it.
struct Step {
  Value (*build)(ImplicitLocOpBuilder &, Value, Value) = nullptr;
  StringRef op;
};
template <typename Op>
constexpr Step by{[](ImplicitLocOpBuilder &b, Value earlier, Value later) -> Value {
                    return Op::create(b, earlier, later);
                  },
                  Op::getOperationName()};

struct Meaning {
  Combiner combiner;
  /// A kind with no step is refused.
  Step onIntegers;
  APInt (*integerIdentity)(unsigned bits) = nullptr;
  Step onFloats;
  double floatIdentity = 0;
  enum { None, TakesConditions, NeverRounds } property = None;
};
} // namespace

static constexpr double infinity = std::numeric_limits<double>::infinity();
static APInt getOne(unsigned bits) { return {bits, 1}; }

// clang-format off
static constexpr auto meanings = std::to_array<Meaning>({
  {Combiner::Add, by<arith::AddIOp>, APInt::getZero, by<arith::AddFOp>, 0},
  {Combiner::Mul, by<arith::MulIOp>, getOne, by<arith::MulFOp>, 1},
  {Combiner::Min, by<arith::MinSIOp>, APInt::getSignedMaxValue, by<arith::MinimumFOp>, infinity, Meaning::NeverRounds},
  {Combiner::Max, by<arith::MaxSIOp>, APInt::getSignedMinValue, by<arith::MaximumFOp>, -infinity, Meaning::NeverRounds},
  {Combiner::UMin, by<arith::MinUIOp>, APInt::getAllOnes},
  {Combiner::UMax, by<arith::MaxUIOp>, APInt::getZero},
  {Combiner::And, by<arith::AndIOp>, APInt::getAllOnes, {}, 0, Meaning::TakesConditions},
  {Combiner::Or, by<arith::OrIOp>, APInt::getZero, {}, 0, Meaning::TakesConditions},
  {Combiner::Xor, by<arith::XOrIOp>, APInt::getZero, {}, 0, Meaning::TakesConditions},
  {Combiner::LogAddExp, {}, nullptr, {buildLogAddExp}, -infinity},
});
// clang-format on
static_assert(meanings.size() == getMaxEnumValForCombiner() + 1, "each combiner needs a row");

static const Meaning &getMeaning(Combiner combiner) {
  return *std::ranges::find(meanings, combiner, &Meaning::combiner);
}

static const Step &getStep(Combiner combiner, Type type) {
  return isa<FloatType>(type) ? getMeaning(combiner).onFloats : getMeaning(combiner).onIntegers;
}

bool suits(Combiner combiner, Type type) {
  return type.isInteger(1) ? getMeaning(combiner).property == Meaning::TakesConditions
                           : getStep(combiner, type).build != nullptr;
}

bool isIndependentOfOrder(Combiner combiner, Type type) {
  return !isa<FloatType>(type) || getMeaning(combiner).property == Meaning::NeverRounds;
}

std::string listCombiners() {
  auto names = llvm::map_to_vector(
      meanings, [](const Meaning &meaning) { return stringifyCombiner(meaning.combiner); });
  return llvm::join(llvm::drop_end(names), ", ") + " or " + names.back().str();
}

TypedAttr getIdentity(Combiner combiner, Type type) {
  const Meaning &meaning = getMeaning(combiner);
  if (isa<FloatType>(type))
    return FloatAttr::get(type, meaning.floatIdentity);
  return IntegerAttr::get(type, meaning.integerIdentity(getBitWidth(type)));
}

Value buildNamedCombiner(OpBuilder &builder, Location loc, Combiner combiner, Value earlier,
                         Value later) {
  ImplicitLocOpBuilder b(loc, builder);
  return getStep(combiner, earlier.getType()).build(b, earlier, later);
}

std::optional<Combiner> findNamedCombiner(Operation *op) {
  for (const Meaning &meaning : meanings)
    if (llvm::is_contained({meaning.onIntegers.op, meaning.onFloats.op},
                           op->getName().getStringRef()) &&
        suits(meaning.combiner, getElementTypeOrSelf(op->getResult(0))))
      return meaning.combiner;
  return std::nullopt;
}

} // namespace kernelfuse::kernel
