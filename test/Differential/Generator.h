// Seeded random programs. Their arithmetic is exact, so any two right devices agree to the bit.
#pragma once

#include "kernelfuse/Runtime/Tensor.h"

#include <random>

namespace kernelfuse::differential {

/// The standard distributions differ between libraries, and a seed must mean one program.
class Random {
public:
  explicit Random(uint64_t seed) : engine(seed) {}
  uint64_t bits() { return engine(); }
  int64_t below(int64_t limit) { return static_cast<int64_t>(engine() % limit); }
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

struct GeneratedProgram {
  std::string text;
  /// Float arguments must hold small whole numbers.
  Values arguments;
  /// For each argument, the result that may share its memory, or -1.
  Shape aliases;
};

/// No tensor has much more than `maxElements`.
GeneratedProgram generateProgram(Random &random, int64_t maxElements);

} // namespace kernelfuse::differential
