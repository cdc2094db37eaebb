// The families of variants that only elementwise regions have. Such a region may run along any of
// its dimensions.

#include "Guards.h"
#include "VariantBuilder.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace kernelfuse::plan {

void VariantBuilder::addTransposingVariants(FusedOp fused, int64_t dimension,
                                            function_ref<bool(const View &)> isTurned, Int guard,
                                            Packing packing) {
  OwningOpRef<FusedOp> copy = fused.clone();
  copy->setAxes({dimension});
  auto turned = llvm::filter_to_vector(getViews(*copy), isTurned);
  guard = assumeContiguous(*copy, host, isTurned) & guard;
  for (const View &view : turned)
    guard = assumeContiguous(view, dimension, host) & guard;
  Phases phases(*copy);
  TileRules rules = getRules(*copy, phases, packing);
  addVariants(*copy, phases,
              packing == Packing::Packed ? rules.chooseForTransposing() : rules.chooseForTurning(),
              guard);
}

/// For views that are expected to be contiguous along another dimension than the last.
void VariantBuilder::addCrossedVariants(FusedOp fused, Int guard) {
  for (int64_t d = 0; d + 1 < std::ssize(fused.getSizes()); ++d) {
    auto isTurned = [&](const View &view) {
      return isApart(view, expectation) && expectation.get(view.strides[d].get()) == 1;
    };
    if (llvm::none_of(getViews(fused), isTurned))
      continue;
    addTransposingVariants(fused, d, isTurned, guard, Packing::Packed);
    // Each single access has an address of its own, which costs nothing if strides are constants.
    if (host.product(fused.getSizes()).getConstant()) {
      OwningOpRef<FusedOp> known = fused.clone();
      Int holds = assumeExpectedStrides(*known, expectation, host);
      addTransposingVariants(*known, d, isTurned, holds & guard, Packing::Unaligned);
    }
    addTransposingVariants(fused, d, isTurned, guard, Packing::Unaligned);
    return;
  }
}

/// For a matrix that is bound in column-major order: each of a few inputs, and then all.
void VariantBuilder::addTurnedVariants(FusedOp fused) {
  constexpr size_t mostInputs = 3;
  if (!isElementwise(fused) || batch || fused.getSizes().size() != 2)
    return;
  SetVector<Value> inputs;
  for (Operation &op : *fused.getBody()) {
    std::optional<View> view = getView(&op);
    if (view && (view->component || isApart(*view, expectation)))
      return;
    if (view && isLoad(&op) && !view->isBroadcast() &&
        getBuffer(view->address->get()).getDefiningOp<AddressOp>())
      inputs.insert(getBuffer(view->address->get()));
  }
  if (inputs.size() > mostInputs)
    return;
  for (size_t i = 0; i < inputs.size() + (inputs.size() > 1); ++i) {
    ArrayRef<Value> turned = i < inputs.size() ? ArrayRef(inputs[i]) : inputs.getArrayRef();
    auto isTurned = [&](const View &view) {
      return llvm::is_contained(turned, getBuffer(view.address->get()));
    };
    addTransposingVariants(fused, 0, isTurned, host.boolean(true), Packing::Packed);
  }
}

/// For a packed region whose rows share more than each loads of its own, as with the taps of a
/// filter for each channel.
void VariantBuilder::addSharedColumnVariants(FusedOp fused, Int guard, Packing packing) {
  int64_t last = std::ssize(fused.getSizes()) - 1, shared = 0, own = 0;
  if (last == 0)
    return;
  DenseSet<Value> buffers;
  for (LoadOp load : fused.getOps<LoadOp>()) {
    View view = *getView(load);
    int64_t bytes = getByteSize(view.element);
    if (isConstantZero(view.strides[last].get()))
      continue;
    // Each element of a view that is apart costs a load.
    if (isConstantZero(view.strides[last - 1].get()))
      shared += isApart(view, expectation) ? vectorBytes : bytes * view.getPitch();
    else if (buffers.insert(getBuffer(load.getAddress())).second)
      own += bytes;
  }
  if (shared <= 2 * own || own == 0)
    return;
  OwningOpRef<FusedOp> copy = fused.clone();
  copy->setAxes({last - 1});
  Phases phases(*copy);
  addVariants(*copy, phases, getRules(*copy, phases, packing).chooseForSharedColumns(shared),
              guard);
}

/// For a packed region with several numbers for each row, as when a norm is applied.
void VariantBuilder::addSharedRowVariants(FusedOp fused, Int guard, Packing packing) {
  constexpr int leastLoads = 3;
  auto isPerRow = [](const View &view) {
    auto strides = view.strides.getAsOperandRange();
    return isConstantZero(strides.back()) && !view.component &&
           !llvm::all_of(strides, isConstantZero);
  };
  if (llvm::count_if(getViews(fused), isPerRow) < leastLoads)
    return;
  OwningOpRef<FusedOp> copy = fused.clone();
  copy->setAxes({std::ssize(fused.getSizes()) - 1});
  Phases phases(*copy);
  addVariants(*copy, phases, getRules(*copy, phases, packing).chooseForSharedRows(), guard);
}

/// For rows that are cut from wider ones, and so do not merge.
void VariantBuilder::addPitchedVariants(FusedOp fused) {
  if (!isElementwise(fused) || batch || fused.getSizes().size() == 1 ||
      !canMerge(fused, fused.getSizes().size() - 2, &expectation))
    return;
  llvm::SaveAndRestore expecting(expected, &expectation);
  addVectorVariants(fused, host.boolean(true), Packing::Packed, /*mergesRows=*/false);
}

/// Whether the rows of all views are expected to start equally far past an aligned address.
bool VariantBuilder::movesInStep(FusedOp rows, const Phases &phases) {
  std::optional<SmallVector<std::optional<int64_t>>> first;
  for (Operation &op : *rows.getBody()) {
    std::optional<View> view = getView(&op);
    if (getIndexed(&op) || (view && (view->component || !view->bounds.empty())))
      return false;
    if (!view || phases.isPerLine(&op))
      continue;
    auto own = llvm::map_to_vector(view->strides.getAsOperandRange(),
                                   [&](Value stride) { return expectation.get(stride); });
    own.push_back(expectation.get(view->address->get()));
    if (first.value_or(own) != own)
      return false;
    first = own;
  }
  return true;
}

/// For rows of any length, at any address: as long as they are expected to merge, and then as they
/// are.
void VariantBuilder::addOddRowVariants(FusedOp fused) {
  if (!isElementwise(fused) || batch || fused.getSizes().size() == 1)
    return;
  auto add = [&](FusedOp rows, Int guard) {
    rows.setAxes({std::ssize(rows.getSizes()) - 1});
    guard =
        assumeContiguous(rows, host, [&](const View &view) { return isApart(view, expectation); }) &
        guard;
    Phases phases(rows);
    if (movesInStep(rows, phases)) {
      llvm::SaveAndRestore expecting(expected, &expectation);
      addVariants(rows, phases, getRules(rows, phases, Packing::Peeled).chooseForOddRows(), guard);
    }
    addVariants(rows, phases, getRules(rows, phases, Packing::Unaligned).chooseForOddRows(), guard);
  };
  OwningOpRef<FusedOp> merged = fused.clone(), apart = fused.clone();
  Int merges = assumeMerged(*merged, &expectation, host);
  size_t rank = merged->getSizes().size();
  if (rank > 1 && canMerge(fused, fused.getSizes().size() - 2, &expectation))
    add(*merged, merges);
  add(*apart, host.boolean(true));
}

} // namespace kernelfuse::plan
