// Exact sums of f32 that many blocks add to. A term is an integer multiple of the unit of one of
// eight bins, chosen by its exponent. Integers add up alike in any order, so the bits never vary.
//
// For `pitch` sums, memory holds `pitch` words of 32 bits and then `pitch` i64 for each bin. A word
// notes the terms that are not finite, and in the end becomes the sum.
#pragma once

#include "kernelfuse/Emit/Emitter.h"

#include <cmath>

namespace kernelfuse::bins {

constexpr int count = 8;
constexpr int64_t bytesOfSum = 4 + 8 * count;
/// A term has 24 bits and is shifted by up to 31, which leaves an i64 room for so many.
constexpr int64_t mostTerms = 256;
/// A NaN sets both.
enum Infinity : uint8_t { Positive = 1, Negative = 2 };

/// In bytes.
inline Int getOffset(Int pitch, Int bin) { return pitch * 4 + pitch * 8 * bin; }

struct Term {
  Int isFinite, bin, multiple, infinities;
};

inline Term split(Emitter &e, mlir::Value value) {
  using namespace mlir::arith;
  constexpr int64_t infinity = 0x7f800000;
  Int bits = e.toBits(value), magnitude = bits & INT32_MAX, high = bits & (int64_t{7} << 28);
  // Over the bin's unit, 2^(32 bin - 150), in two factors that f32 can hold.
  mlir::Value scaled =
      MulFOp::create(e, value, e.fromBits(e.i32(254 << 23) - high, e.getF32Type()));
  scaled = MulFOp::create(e, scaled, e.constant(e.getF32FloatAttr(0x1p23F)));
  return {
      magnitude < infinity, (high >> 28).toWidth(64),
      e(FPToSIOp::create(e, e.getI64Type(), scaled)),
      (magnitude > infinity)
          .choose(e.i32(Positive | Negative), (bits < 0).choose(e.i32(Negative), e.i32(Positive)))};
}

inline mlir::Value join(Emitter &e, Int infinities, mlir::ValueRange multiples) {
  using namespace mlir::arith;
  auto real = [&](double value) -> mlir::Value { return e.constant(e.getF64FloatAttr(value)); };
  auto note = [&](Infinity which, double value) -> mlir::Value {
    return e.select((infinities & which).equals(0), real(0), real(value));
  };
  mlir::Value sum = AddFOp::create(e, note(Positive, INFINITY), note(Negative, -INFINITY));
  for (int bin = count - 1; bin >= 0; --bin)
    sum = AddFOp::create(e, sum,
                         MulFOp::create(e, SIToFPOp::create(e, e.getF64Type(), multiples[bin]),
                                        real(std::ldexp(1, 32 * bin - 150))));
  return TruncFOp::create(e, e.getF32Type(), sum);
}

} // namespace kernelfuse::bins
