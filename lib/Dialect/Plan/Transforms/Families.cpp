// The families of variants. Each assumes a layout of the views, and takes the tiles that suit it.

#include "Counts.h"
#include "Guards.h"
#include "Lanes.h"
#include "VariantBuilder.h"
#include "kernelfuse/Support/Hardware.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace kernelfuse::plan {

static bool isAlongLines(FusedOp fused) {
  return fused.getAxes().back() + 1 == std::ssize(fused.getSizes());
}

static bool hasCollectives(FusedOp fused) {
  return !fused.getOps<CollectiveOpInterface>().empty() || !fused.getSerial().empty();
}

void VariantBuilder::addTransposingVariants(FusedOp fused, int64_t dimension,
                                            function_ref<bool(const View &)> isTurned, Int guard) {
  fused.setAxes({dimension});
  auto turned = llvm::filter_to_vector(getViews(fused), isTurned);
  guard = assumeContiguous(fused, host, isTurned) & guard;
  for (const View &view : turned)
    guard = assumeContiguous(view, dimension, host) & guard;
  Phases phases(fused);
  addVariants(fused, phases, getRules(fused, phases, Packing::Packed).chooseForTransposing(),
              guard);
}

/// Those views that are expected to be apart, if any, are transposed or move one by one.
void VariantBuilder::addVectorVariants(FusedOp fused, Int guard, Packing packing) {
  OwningOpRef<FusedOp> packed = fused.clone();
  guard = assumeMerged(*packed, expected, host) & guard;
  if (packing == Packing::Narrow && !host(packed->getSizes().back()).getConstant())
    return;
  auto isLeft = [&](const View &view) { return expected && isApart(view, *expected); };
  auto isDense = [&](const View &view, int64_t d) {
    return isLeft(view) && expected->get(view.strides[d].get()) == 1;
  };
  SmallVector<View> views = getViews(*packed);
  int64_t turned = packed->getAxes().front();
  for (int64_t d = 0; d + 1 < std::ssize(packed->getSizes()) && !hasCollectives(fused) &&
                      packing == Packing::Packed;
       ++d)
    if (llvm::any_of(views, [&](const View &view) { return isDense(view, d); })) {
      OwningOpRef<FusedOp> copy = packed->clone();
      addTransposingVariants(*copy, d, [&](const View &view) { return isDense(view, d); }, guard);
      break;
    }

  // Single stores from a thread's neighbours would each write part of a sector.
  bool transposes = !isAlongLines(*packed) && packed->getAxes().size() == 1;
  bool loadsVectors = packed->getOps<LoadOp>().empty() || !hasCollectives(fused);
  for (Operation &op : *packed->getBody())
    if (std::optional<View> view = getView(&op)) {
      if (isStore(&op) && isLeft(*view) && !(transposes && isDense(*view, turned)))
        return;
      loadsVectors |= isLoad(&op) && !isLeft(*view);
    }
  if (!loadsVectors && !transposes)
    return;
  guard = assumeContiguous(*packed, host, isLeft) & guard;
  for (const View &view : views)
    if (transposes && isDense(view, turned))
      guard = assumeContiguous(view, turned, host) & guard;
  guard = narrowCounts(*packed, symbols, combiners, host) & guard;
  Phases phases(*packed);
  TileRules rules = getRules(*packed, phases, packing);
  if (packing == Packing::Narrow &&
      (rules.getWidth() == 1 || phases.allowsPartialVectors() ||
       rules.getWidth() == getRules(*packed, phases, Packing::Packed).getWidth()))
    return;
  addVariants(*packed, phases,
              isAlongLines(*packed) ? rules.chooseAlongLines() : rules.chooseAcrossLines(), guard);
}

void VariantBuilder::addPackedVariants(FusedOp fused) {
  OwningOpRef<FusedOp> inLanes;
  Int guard = host.boolean(true);
  if (fused.hasComponents()) {
    inLanes = fused.clone();
    Int merges = assumeMerged(*inLanes, &expectation, host);
    if (moveTurnsToLanes(*inLanes, expectation, host)) {
      fused = *inLanes;
      guard = merges;
    }
  }
  bool isRegular =
      llvm::none_of(getViews(fused), [&](const View &view) { return isApart(view, expectation); });
  // An operand that is itself transposed may undo what the program does.
  if (!isRegular)
    addVectorVariants(fused, guard);
  // A scan that has only misaligned loads is better staged.
  bool shifts = !hasCollectives(fused) || llvm::any_of(fused.getOps<LoadOp>(), [&](LoadOp load) {
    return !load.getBounds().empty() ||
           (expectation.get(load.getAddress()).value_or(0) % vectorBytes == 0 &&
            !getView(load)->isBroadcast());
  });
  llvm::SaveAndRestore expecting(expected, shifts || !isRegular ? &expectation : nullptr);
  addVectorVariants(fused, guard);
}

/// Long lines of any length and at any address. A scan could not skip what comes before them.
void VariantBuilder::addPeeledVariants(FusedOp fused) {
  constexpr int64_t leastLength = 1024;
  Int length = host(fused.getSizes().back());
  if (fused.getAxes().size() > 1 || !isAlongLines(fused) || fused.getSizes().size() == 1 ||
      !fused.getSerial().empty() || fused.getOps<ReduceOp>().empty() ||
      !fused.getOps<ScanOp>().empty() || length.getConstant().value_or(1) % vectorBytes == 0 ||
      llvm::any_of(getViews(fused), [](const View &view) { return view.component != nullptr; }))
    return;
  llvm::SaveAndRestore expecting(expected, &expectation);
  OwningOpRef<FusedOp> peeled = fused.clone();
  Int guard = assumeMerged(*peeled, expected, host);
  guard = assumeContiguous(*peeled, host) & guard;
  Phases phases(*peeled);
  addVariants(*peeled, phases, getRules(*peeled, phases, Packing::Peeled).chooseAlongLines(),
              (length >= (options.tileElements > 0 ? 1 : leastLength)) & guard);
}

/// For a matrix that is bound in column-major order: each of a few inputs, and then all.
void VariantBuilder::addTurnedVariants(FusedOp fused) {
  constexpr size_t mostInputs = 3;
  if (hasCollectives(fused) || batch || fused.getSizes().size() != 2)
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
    OwningOpRef<FusedOp> copy = fused.clone();
    auto isTurned = [&](const View &view) {
      return llvm::is_contained(turned, getBuffer(view.address->get()));
    };
    addTransposingVariants(*copy, 0, isTurned, host.boolean(true));
  }
}

/// Rows of a few columns. These come first, as even aligned vectors would write parts of sectors.
void VariantBuilder::addFewColumnVariants(FusedOp fused) {
  OwningOpRef<FusedOp> packed = fused.clone();
  Int guard = assumeMerged(*packed, nullptr, host);
  if (packed->getAxes().size() > 1 ||
      packed->getAxes().front() + 2 != std::ssize(packed->getSizes()))
    return;
  guard = assumeContiguous(*packed, host) & guard;
  guard = assumeRowsJoin(*packed, host) & guard;
  Phases phases(*packed);
  addVariants(*packed, phases, getRules(*packed, phases, Packing::Unaligned).chooseForFewColumns(),
              guard);
}

void VariantBuilder::addUnalignedVariants(FusedOp fused) {
  if (fused.getAxes().size() > 1 || !isAlongLines(fused))
    return;
  OwningOpRef<FusedOp> contiguous = fused.clone();
  Int guard = assumeContiguous(*contiguous, host);
  Phases phases(*contiguous);
  if (!phases.getCollectives().empty() &&
      (!hasManyPhases(phases) || !fused.getOps<ScanOp>().empty()))
    addVariants(*contiguous, phases,
                getRules(*contiguous, phases, Packing::Unaligned).chooseAlongLines(), guard);
}

/// For what nothing above takes, as the known size of its last dimension is no multiple of 16
/// bytes.
void VariantBuilder::addNarrowVariants(FusedOp fused) {
  if (fused.getAxes().size() == 1 && isAlongLines(fused) && hasCollectives(fused))
    return;
  llvm::SaveAndRestore expecting(expected, &expectation);
  addVectorVariants(fused, host.boolean(true), Packing::Narrow);
}

void VariantBuilder::addStridedVariants(FusedOp fused) {
  Phases phases(fused);
  TileRules rules = getRules(fused, phases, Packing::Strided);
  addVariants(fused, phases, rules.chooseAlongLines(), isDenserAlongLines(fused, phases, host));
  if (!isCovered && !hasFailed)
    addVariants(fused, phases, rules.chooseAcrossLines(), host.boolean(true));
}

} // namespace kernelfuse::plan
