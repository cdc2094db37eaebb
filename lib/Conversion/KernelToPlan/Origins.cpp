// Finds how each value comes from collectives and joins, and the reductions that need no other
// thread.

#include "Dataflow.h"
#include "kernelfuse/Support/Limits.h"

using namespace mlir;

namespace kernelfuse::fusion {

/// A reduction whose terms take more ops than this together would not fit one region.
static constexpr int64_t maxShortOps = 1600;

static Exprs dropUnits(const Exprs &sizes) {
  return llvm::filter_to_vector<4>(sizes, std::not_fn(isUnit));
}

static bool isReduction(Value value) {
  auto collective = value.getDefiningOp<kernel::CollectiveOpInterface>();
  return collective && collective.isReduction();
}

/// The values that reach a scan with no more elements than they have, and no reduction on the way.
static DenseSet<Value> findScanned(Dataflow &flow) {
  DenseSet<Value> scanned;
  for (Value value : llvm::reverse(flow.getLiveValues())) {
    if (isReduction(value) || (!flow.isCollective(value) && !scanned.contains(value)))
      continue;
    Exprs sizes = dropUnits(flow.getSizes(value));
    for (const Element &input : flow.getInputs(value))
      if (dropUnits(flow.getSizes(input.value)) == sizes)
        scanned.insert(input.value);
  }
  return scanned;
}

Origin Dataflow::getOrigin(const Element &element, ArrayRef<AffineExpr> sizes) {
  Origin source = getOrigin(element.value), seen = source;
  seen.spanned = seen.joined = {};
  Exprs own = getSizes(element.value);
  for (auto [its, index] : llvm::enumerate(element.getIndices()))
    for (auto [d, size] : llvm::enumerate(sizes)) {
      if (source.spanned[its] && dependsOn(index, d))
        seen.spanned.set(d);
      if (source.joined[its] && index == getAffineDimExpr(d, context) && own[its] == size)
        seen.joined.set(d);
    }
  return seen;
}

bool Dataflow::thinsCollective(Value value) {
  if (getPlacement(value).kind != kernel::Placement::Selects)
    return false;
  Element source = getInputs(value).front();
  Exprs own = getSizes(value), its = getSizes(source.value);
  return llvm::any_of(llvm::seq(its.size()), [&](size_t d) {
    auto index = dyn_cast<AffineDimExpr>(source.getIndices()[d]);
    return getOrigin(source.value).spanned[d] && (!index || own[index.getPosition()] != its[d]);
  });
}

void Dataflow::findOrigins() {
  DenseSet<Value> scanned = findScanned(*this);
  for (Value value : live) {
    auto collective = value.getDefiningOp<kernel::CollectiveOpInterface>();
    kernel::Domain domain{getSizes(value), {}};
    Elements inputs = getInputs(value);
    if (isReduction(value)) {
      domain = collective.getDomain(shapes, cast<OpResult>(value).getResultNumber());
      inputs = getSources(inDomain(value, getIdentity(domain.sizes.size())));
    }
    bool joins = getPlacement(value).kind == kernel::Placement::Joins;
    Origin origin;
    for (const Element &input : inputs) {
      Origin its = getOrigin(input, domain.sizes);
      origin.followsCollective |= its.followsCollective;
      origin.spanned |= its.spanned;
      origin.joined |= its.joined;
      origin.ops = joins ? std::max(origin.ops, its.ops) : origin.ops + its.ops;
    }
    origin.ops = std::min(origin.ops + 1, maxShortOps);
    for (auto [d, size] : llvm::enumerate(joins ? domain.sizes : Exprs()))
      if (!isUnit(size) && llvm::all_of(inputs, [&, d = d](const Element &input) {
            return isUnit(getSizes(input.value)[d]);
          }))
        origin.joined.set(d);

    int64_t terms = 1;
    Dimensions axes;
    for (int64_t axis : domain.axes) {
      auto size = dyn_cast<AffineConstantExpr>(domain.sizes[axis]);
      terms = std::min(terms * std::min(size ? size.getValue() : maxShortOps, maxShortOps),
                       maxShortOps);
      axes.set(axis);
    }
    auto isScanned = [&](Value result) { return scanned.contains(result); };
    if (terms > 1 && terms <= maxComponents && terms * origin.ops <= maxShortOps &&
        (origin.spanned & axes).none() &&
        ((origin.joined & axes).any() || llvm::any_of(collective->getResults(), isScanned))) {
      shortReductions.insert(collective);
      origin.ops *= terms;
      origin.joined &= ~axes;
    } else if (isCollective(value)) {
      origin = {/*followsCollective=*/true};
      for (auto [d, size] : llvm::enumerate(getSizes(value)))
        origin.spanned[d] = !isUnit(size);
    }
    origin.joined &= ~origin.spanned;
    origins[value] = origin;
  }
}

} // namespace kernelfuse::fusion
