// Orders a step's states into a cascade, in which each level has a closed form given those before.

#include "Splitting.h"

using namespace mlir;

namespace kernelfuse::plan {

/// Each level reads the inputs once more.
static constexpr size_t mostLevels = 8, mostStates = 64;
/// A summary grows only up to the first, by taking in states that could wait for another level.
static constexpr size_t usualValues = 20, mostValues = 40;

std::unique_ptr<Form> derive(Emitter &e, const Loop &loop, const Level &level) {
  auto states = llvm::map_to_vector(level, [&](size_t number) { return loop.carries[number]; });
  std::unique_ptr<Form> form = deriveAffine(e, loop, states);
  return form ? std::move(form) : deriveRatio(e, loop, states);
}

/// For each state, as bits: itself, and all that it depends on over any number of steps.
static SmallVector<uint64_t> findReach(const Loop &loop) {
  DenseMap<Value, uint64_t> uses;
  for (auto [number, carry] : llvm::enumerate(loop.carries))
    uses[carry->getResult(0)] = uint64_t{1} << number;
  for (Operation &op : *loop.fused.getBody())
    for (Value result : op.getResults())
      for (Value used : getUsedValues(&op)) {
        uint64_t its = uses.lookup(used);
        uses[result] |= its;
      }
  auto reach = llvm::map_to_vector(loop.carries, [&](CarryOp carry) {
    return uses.lookup(carry) | uses.lookup(loop.getNext(carry));
  });
  for (auto [through, its] : llvm::enumerate(reach))
    for (uint64_t &own : reach)
      own |= (own >> through & 1) != 0 ? its : 0;
  return reach;
}

/// Gives its name, or nothing if there is none with so few values.
static StringRef findForm(FusedOp unrolled, const Level &level, size_t values) {
  if (2 * level.size() > values)
    return {};
  OwningOpRef<FusedOp> scratch = unrolled.clone();
  Emitter e(unrolled.getLoc(), scratch->getBody());
  std::unique_ptr<Form> form = derive(e, Loop(*scratch), level);
  return form && form->getIdentity(e).size() <= values ? form->getName() : StringRef();
}

Cascade findCascade(FusedOp unrolled) {
  Loop loop(unrolled);
  if (loop.carries.size() > mostStates)
    return {};
  SmallVector<uint64_t> reach = findReach(loop), groups = reach;
  // States that depend on one another have the same reach, and it is above that of any they use.
  llvm::sort(groups);
  groups.erase(llvm::unique(groups), groups.end());
  Cascade cascade;
  auto &[levels, forms] = cascade;
  for (uint64_t group : groups) {
    Level own = llvm::filter_to_vector(llvm::seq(reach.size()),
                                       [&](size_t number) { return reach[number] == group; });
    Level joined = levels.empty() ? Level() : levels.back();
    joined.append(own);
    if (StringRef form = levels.empty() ? "" : findForm(unrolled, joined, usualValues);
        !form.empty()) {
      levels.back() = joined;
      forms.back() = form;
      continue;
    }
    levels.push_back(own);
    forms.push_back(findForm(unrolled, own, mostValues));
    if (levels.size() > mostLevels || forms.back().empty())
      return {};
  }
  return cascade;
}

} // namespace kernelfuse::plan
