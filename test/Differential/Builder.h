// The text and the values of a random program while it is written.
#pragma once

#include "Generator.h"

#include <functional>

namespace kernelfuse::differential {

template <typename Range, typename Print>
std::string join(const Range &items, Print print) {
  std::string text;
  for (const auto &item : items)
    text += (text.empty() ? "" : ", ") + concatenate(std::invoke(print, item));
  return text;
}
inline std::string names(const Values &values) { return join(values, &Value::name); }
inline std::string types(const Values &values) { return join(values, &Value::getType); }
inline std::string list(const Shape &numbers) { return "[" + join(numbers, std::identity()) + "]"; }

/// Replaces each $ with the element type.
std::string instantiate(std::string_view text, ElementType element);

class Builder {
public:
  Builder(Random &random, int64_t maxElements, Arithmetic arithmetic)
      : random(random), maxElements(maxElements), isReal(arithmetic == Arithmetic::Real) {}

  // Ops.cpp. Each adds an op on `x`, if one suits it.
  void addMap(const Value &x);
  void addScan(const Value &x);
  void addReduce(const Value &x);
  void addCompact(const Value &x);
  void addIota(const Value &x);
  // Indexing.cpp
  void addGather(const Value &x);
  void addScatter(const Value &x);
  // Components.cpp
  void addContractedScan(const Value &x);
  void addInterleavedScan(const Value &x);
  // Axes.cpp
  void addSecondAxis(const Value &x);
  void addDifference(const Value &x);
  /// Scans or reduces a view of `x`, and combines the results with `x` through the inverse view.
  void addRoundTrip(const Value &x);
  // Views.cpp
  void addSlice(const Value &x);
  void addReshape(const Value &x);
  void addPad(const Value &x);
  void addConcat(const Value &x);
  void addTranspose(const Value &x);
  void addBroadcast(const Value &x);

  Value addFirstArgument();
  /// An argument of the same rank and type, with sizes up to twice as large.
  Value addResized(Value like);
  GeneratedProgram finish();

  /// Tensors of integers, or of reals, which later ops may use.
  Values pool;
  /// What is returned in any case.
  Values results;

private:
  /// A combiner's name or body, and the operands that it takes.
  struct Combiner {
    std::string name, body;
    Values operands;
    /// For an identity that is infinite.
    bool needsInit = false;
  };
  // Reals.cpp
  Combiner chooseRealCombiner(const Value &x, bool mustCommute);
  /// Makes `%t<number>` from the two.
  std::string writeRealStep(int64_t number, const std::string &left, const std::string &right);
  /// `x`, or for reals an argument of its shape.
  Value toIntegers(const Value &x);
  /// Whole numbers from 0 to 7, whose sums are exact in any order.
  Value toSmallFloats(const Value &x, ElementType type);
  Combiner chooseCombiner(const Value &x, bool mustCommute);
  Values chooseInit(const Values &operands, const Shape &axes);
  void keep(const Values &results);
  void scanAlong(const Value &x, int64_t axis);
  void reduceAlong(const Value &x, const Shape &axes);
  /// Indices from the values of `x`, most of which are below `size`.
  Value toIndices(const Value &x, int64_t size);
  /// A tensor made from `x`, with one more static dimension at `place`.
  Value withComponents(const Value &x, size_t place, int64_t count);
  Value takeComponent(const Value &x, int64_t index);
  Value takeRange(const Value &x, size_t axis, int64_t offset, int64_t count);
  Value flip(const Value &x, int64_t axis);
  /// The difference of `x` and what broadcasts to it.
  Value combine(const Value &x, const Value &other);
  /// A map of one operand, whose body makes `%r` from `%a`.
  Value apply(const Value &x, ElementType element, const std::string &body);

  /// A new name for a value like `like`.
  Value fresh(Value like, std::optional<ElementType> element = std::nullopt);
  Value addArgument(const Value &like, ElementType element);
  Value addScalar(ElementType element);
  /// A value that broadcasts to `like`: an earlier one, a constant, or a new argument.
  Value findPartner(const Value &like, std::optional<ElementType> element = std::nullopt);
  /// The size of a dimension as an operand, or a literal where the type states it.
  std::string getSize(const Value &x, size_t d);
  std::string addIndex(int64_t value);
  Value addEmpty(const Value &like);
  ElementType chooseInteger();
  ElementType chooseElement() { return isReal ? ElementType::F64 : chooseInteger(); }
  bool fits(const Shape &shape) const;
  template <typename... Parts>
  void line(const Parts &...parts) {
    body += concatenate("  ", parts..., "\n");
  }

  Random &random;
  int64_t maxElements;
  bool isReal;
  std::string body;
  Values arguments;
  int nextName = 0;
};

} // namespace kernelfuse::differential
