// Random scalar code and combiners on reals.

#include "Builder.h"

#include <regex>

namespace kernelfuse::differential {

Value Builder::toIntegers(const Value &x) { return isReal ? addArgument(x, chooseInteger()) : x; }

std::string Builder::writeRealStep(int64_t number, const std::string &left,
                                   const std::string &right) {
  // %U is within 0.6 of 0, and %P lies between 1.4 and 2.6.
  std::string code = R"(%K = arith.constant 0.6 : $
%C = arith.constant 2.0 : $
%S = arith.addf %L, %R : $
%H = math.tanh %S : $
%U = arith.mulf %H, %K : $
%P = arith.addf %U, %C : $
)";
  auto among = [&](std::initializer_list<const char *> all) { return random.among(all); };
  switch (random.below(8)) {
  case 0:
  case 1:
    code += concatenate(
        "%T = arith.",
        among({"addf", "subf", "mulf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf"}),
        " %L, %R : $\n");
    break;
  case 2:
  case 3:
    code += concatenate(
        "%T = ",
        among({"arith.negf", "math.absf", "math.exp", "math.exp2", "math.expm1", "math.log1p",
               "math.sin", "math.cos", "math.tan", "math.asin", "math.acos", "math.atan",
               "math.sinh", "math.cosh", "math.atanh", "math.erf", "math.erfc"}),
        " %U : $\n");
    break;
  case 4:
    code +=
        concatenate("%T = math.", among({"sqrt", "rsqrt", "cbrt", "log", "log2", "log10", "acosh"}),
                    " %P : $\n");
    break;
  case 5:
    code += among({"%T = arith.divf %L, %P : $\n", "%T = math.powf %P, %H : $\n",
                   "%T = math.atan2 %L, %P : $\n", "%T = math.fma %L, %H, %R : $\n",
                   "%T = math.copysign %L, %P : $\n", "%T = arith.remf %L, %P : $\n",
                   "%T = math.clampf %L to [%U, %K] : $\n",
                   "%N = arith.constant 3 : i32\n%T = math.fpowi %U, %N : $, i32\n"});
    break;
  default:
    // The side that is not taken holds a NaN.
    code += "%D = arith.subf %L, %K : $\n%B = arith.cmpf ogt, %L, %K : $\n%E = math.log %D : $\n%F "
            "= arith.mulf %E, %D : $\n%G = arith.mulf %F, %D : $\n";
    code += among({"%T = arith.select %B, %G, %U : $\n",
                   "%T = scf.if %B -> $ {\n%M = arith.mulf %G, %H : $\nscf.yield %M : $\n} else "
                   "{\nscf.yield %R : $\n}\n"});
  }
  auto replace = [&](const char *pattern, const std::string &text) {
    code = std::regex_replace(code, std::regex(pattern), text);
  };
  replace("%L", left);
  replace("%R", right);
  replace("%T", concatenate("%t", number));
  replace("%[A-Z]", concatenate("$&", number));
  return code;
}

/// Composes h -> A h, with A of 2 by 2.
static std::string writeMatrixProduct() {
  std::string code =
      "^bb0(%a00: $, %a01: $, %a10: $, %a11: $, %b00: $, %b01: $, %b10: $, %b11: $):\n";
  for (int i : {0, 1})
    for (int j : {0, 1})
      code += concatenate("%m", i, j, " = arith.mulf %b", i, "0, %a0", j, " : $\n%c", i, j,
                          " = math.fma %b", i, "1, %a1", j, ", %m", i, j, " : $\n");
  return code + "kernel.yield %c00, %c01, %c10, %c11 : $, $, $, $";
}

Builder::Combiner Builder::chooseRealCombiner(const Value &x, bool mustCommute) {
  auto through = [&](const Value &from, const char *op) {
    return apply(from, x.element, concatenate("%s = math.asinh %a : $\n%r = ", op, " %s : $\n"));
  };
  auto custom = [&](const std::string &code, Values operands) {
    return Combiner{"", instantiate(code, x.element), std::move(operands)};
  };
  switch (random.below(mustCommute ? 8 : 12)) {
  case 0:
    return {"add", "", {x, findPartner(x)}};
  case 1:
  case 2:
    return {"add", "", {x}};
  case 3:
    return {"mul", "", {through(x, "math.cos")}};
  case 4:
  case 5:
    return {random.among({"min", "max", "logaddexp", "logaddexp"}), "", {x}, /*needsInit=*/true};
  case 6:
    return custom(
        concatenate("^bb0(%a: $, %b: $):\n%s = arith.addf %a, %b : $\n%r = arith.addf %s, ",
                    addScalar(x.element).name, " : $\nkernel.yield %r : $"),
        {x});
  case 7:
    // A sum of exponentials, beside the largest exponent.
    return custom(R"(^bb0(%m0: $, %s0: $, %m1: $, %s1: $):
%m = arith.maximumf %m0, %m1 : $
%d0 = arith.subf %m0, %m : $
%d1 = arith.subf %m1, %m : $
%e0 = math.exp %d0 : $
%e1 = math.exp %d1 : $
%p = arith.mulf %s0, %e0 : $
%s = math.fma %s1, %e1, %p : $
kernel.yield %m, %s : $, $)",
                  {through(x, "arith.negf"), findPartner(x)});
  case 8: {
    // Rotations, whose products stay small.
    Value cosine = through(x, "math.cos"), sine = through(x, "math.sin");
    return custom(writeMatrixProduct(),
                  {cosine, sine, apply(sine, x.element, "%r = arith.negf %a : $\n"), cosine});
  }
  case 9:
    // The last that is over 0.3, or else the first.
    return custom("^bb0(%a: $, %b: $):\n%k = arith.constant 0.3 : $\n%c = arith.cmpf ogt, %b, %k : "
                  "$\n%r = arith.select %c, %b, %a : $\nkernel.yield %r : $",
                  {x});
  default:
    return custom("^bb0(%a0: $, %b0: $, %a1: $, %b1: $):\n%a = arith.mulf %a0, %a1 : $\n%b = "
                  "math.fma %b0, %a1, %b1 : $\nkernel.yield %a, %b : $, $",
                  {through(x, "math.cos"), findPartner(x)});
  }
}

} // namespace kernelfuse::differential
