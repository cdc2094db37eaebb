// Seeded random programs.
#pragma once

#include "kernelfuse/Runtime/Tensor.h"

#include <cmath>
#include <random>

namespace kernelfuse::differential {

/// The standard distributions differ between libraries, and a seed must mean one program.
class Random {
public:
  explicit Random(uint64_t seed) : engine(seed) {}
  uint64_t bits() { return engine(); }
  int64_t below(int64_t limit) { return static_cast<int64_t>(engine() % limit); }
  /// From -1 to 1.
  double real() { return std::ldexp(static_cast<double>(engine() >> 11), -52) - 1; }
  bool oneIn(int64_t count) { return below(count) == 0; }
  template <typename T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }
  Shape permutation(size_t count) {
    Shape order(count);
    for (size_t i = 0; i < count; ++i) {
      order[i] = static_cast<int64_t>(i);
      std::swap(order[i], order[below(order[i] + 1)]);
    }
    return order;
  }

private:
  std::mt19937_64 engine;
};

/// A value of the program, with the shape that it has in this run.
struct Value {
  std::string name;
  ElementType element = ElementType::I32;
  Shape shape;
  /// The shape in its type, with -1 for a dynamic size.
  Shape stated;
  bool isScalar = false;

  std::string getType() const {
    return isScalar ? std::string(getName(element)) : "tensor<" + describe(element, stated) + ">";
  }
};
using Values = std::vector<Value>;

enum class Arithmetic {
  /// Any two right devices agree to the bit, if float arguments hold small whole numbers.
  Exact,
  /// In f64, finite and with a derivative almost everywhere, if float arguments are within 1 of 0.
  Real,
};

struct GeneratedProgram {
  std::string text;
  Values arguments;
  /// For each argument, the result that may share its memory, or -1.
  Shape aliases;
};

/// No tensor has much more than `maxElements`.
GeneratedProgram generateProgram(Random &random, int64_t maxElements, Arithmetic arithmetic);

/// One recurrence, with its step in f64 and in f32. Both take and give f64, within 1 of 0 at the
/// start.
struct GeneratedLoop {
  GeneratedProgram wide, narrow;
  /// Whether rounding can move its derivatives only a little.
  bool isSmooth;
};
GeneratedLoop generateLoop(Random &random, int64_t maxElements);

} // namespace kernelfuse::differential
