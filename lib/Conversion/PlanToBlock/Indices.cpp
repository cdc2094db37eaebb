// Turns a position among several dimensions into an index along each. Division is expensive on a
// GPU, and far more so in 64 bits, so it multiplies where it can.

#include "Indices.h"

using namespace mlir;

namespace kernelfuse::schedule {

using Division = function_ref<Int(Int position, int64_t dimension)>;

static Values split(Emitter &e, plan::FusedOp fused, Int position, ArrayRef<int64_t> dimensions,
                    Division divide) {
  unsigned bits = getBitWidth(Value(position).getType());
  Values indices(dimensions.size());
  for (size_t i = dimensions.size(); i-- > 1;) {
    Int rest = divide(position, dimensions[i]);
    indices[i] = (position - rest * e(fused.getSizes()[dimensions[i]]).toWidth(bits)).toWidth(64);
    position = rest;
  }
  indices[0] = position.toWidth(64);
  return indices;
}

Values splitPosition(Emitter &e, plan::FusedOp fused, Int position, ArrayRef<int64_t> dimensions) {
  if (dimensions.size() < 2)
    return Values(dimensions.size(), position);
  auto getSize = [&](int64_t d) { return e(fused.getSizes()[d]); };
  auto byOperator = [&](Int n, int64_t d) {
    return n / getSize(d).toWidth(getBitWidth(Value(n).getType()));
  };
  // Tiles reach a little past the end, for which 31 bits leave room.
  std::optional<int64_t> count = e.product(llvm::map_to_vector(dimensions, [&](int64_t d) {
                                    return fused.getSizes()[d];
                                  })).getConstant();
  bool isNear = fused.getNear() && dimensions == fused.getAxes();
  if ((count > 0 && llvm::isInt<32>(*count)) ||
      (isNear && !count && fused.getReciprocals().empty()))
    return split(e, fused, position.toWidth(32), dimensions, byOperator);
  if (count || fused.getReciprocals().empty())
    return split(e, fused, position, dimensions, byOperator);

  // The top half of 2n times the reciprocal is the quotient, or for a large n may be 1 more.
  auto narrowly = [&](Int n, int64_t d) {
    Int twice = (n + n).toWidth(64), reciprocal = e(fused.getReciprocals()[d]);
    return ((((twice * (reciprocal & UINT32_MAX)) >> 32) + twice * (reciprocal >> 32)) >> 32)
        .toWidth(32);
  };
  auto widely = [&](Int n, int64_t d) {
    Int guess = e(arith::MulUIExtendedOp::create(e, n + n, fused.getReciprocals()[d]).getHigh());
    return guess - (guess * getSize(d) > n).toWidth(64);
  };
  return e.ifElse(
      isNear ? e.boolean(true) : position.isBelow(INT32_MAX),
      [&] { return split(e, fused, position.toWidth(32), dimensions, narrowly); },
      [&] { return split(e, fused, position, dimensions, widely); });
}

} // namespace kernelfuse::schedule
