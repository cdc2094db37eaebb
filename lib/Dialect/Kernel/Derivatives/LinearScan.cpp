// The recurrence v = M v + u as a scan, whose state holds only what M has of its own.

#include "LinearScan.h"

#include "mlir/IR/Matchers.h"

#include <map>

using namespace mlir;

namespace kernelfuse::kernel {

MatrixPattern::MatrixPattern(ArrayRef<Value> entries, size_t order) : order(order) {
  DenseMap<Value, int> numbers;
  for (Value entry : entries)
    if (!entry || matchPattern(entry, m_AnyZeroFloat()))
      kinds.push_back(zero);
    else if (matchPattern(entry, m_OneFloat()))
      kinds.push_back(one);
    else
      kinds.push_back(numbers.try_emplace(entry, numbers.size()).first->second);
  for (bool changes = true; changes;)
    changes = refine();
}

/// Two entries stay equal if they are, and if in a product they are sums of the same terms.
bool MatrixPattern::refine() {
  using Terms = std::vector<std::pair<int, int>>;
  std::map<std::pair<int, Terms>, int> numbers;
  SmallVector<int> refined;
  places.clear();
  for (auto [place, kind] : llvm::enumerate(kinds)) {
    Terms terms;
    for (size_t k = 0, row = place / order, column = place % order; k < order; ++k)
      if (int left = kinds[row * order + k], right = kinds[k * order + column];
          left != zero && right != zero)
        terms.emplace_back(left, right);
    llvm::sort(terms);
    if ((kind == zero && terms.empty()) || (kind == one && terms == Terms{{one, one}})) {
      refined.push_back(kind);
      continue;
    }
    auto [known, isNew] = numbers.try_emplace({kind, std::move(terms)}, numbers.size());
    if (isNew)
      places.push_back(place);
    refined.push_back(known->second);
  }
  return std::exchange(kinds, refined) != refined;
}

bool MatrixPattern::isIdentity() const {
  return llvm::all_of(llvm::enumerate(kinds), [&](auto entry) {
    return entry.value() == (entry.index() % (order + 1) == 0 ? one : zero);
  });
}

Values MatrixPattern::compose(Emitter &e, ValueRange earlier, ValueRange later, bool isMatrixMasked,
                              bool isVectorMasked) const {
  auto getEntry = [&](ValueRange state, size_t row, size_t column) -> Linear {
    int kind = kinds[row * order + column];
    if (kind >= 0)
      return {state[kind], isMatrixMasked};
    return {kind == one ? Real(e, state.back()).number(1) : Value()};
  };
  auto multiplyRow = [&](size_t row, function_ref<Linear(size_t)> getFactor, Linear sum) {
    for (size_t k = 0; k < order; ++k)
      sum = add(e, multiply(e, getFactor(k), getEntry(later, row, k)), sum);
    return sum ? sum.value : Real(e, later.back()).number(0);
  };
  Values state;
  for (size_t place : places)
    state.push_back(multiplyRow(place / order,
                                [&](size_t k) { return getEntry(earlier, k, place % order); }, {}));
  for (size_t row = 0; row < order; ++row)
    state.push_back(multiplyRow(
        row, [&](size_t k) { return Linear{earlier[places.size() + k], isVectorMasked}; },
        {later[places.size() + row]}));
  return state;
}

} // namespace kernelfuse::kernel
