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

/// Those views that are expected to be apart, if any, are transposed or move one by one.
void VariantBuilder::addVectorVariants(FusedOp fused, Int guard, Packing packing, bool mergesRows) {
  OwningOpRef<FusedOp> packed = fused.clone();
  guard = assumeMerged(*packed, expected, host, mergesRows) & guard;
  if (packing == Packing::Narrow && !host(packed->getSizes().back()).getConstant())
    return;
  auto isLeft = [&](const View &view) { return expected && isApart(view, *expected); };
  auto isDense = [&](const View &view, int64_t d) {
    return isLeft(view) && expected->get(view.strides[d].get()) == 1;
  };
  SmallVector<View> views = getViews(*packed);
  int64_t turned = packed->getAxes().front();
  if (isElementwise(fused) && expected && packing == Packing::Packed)
    addCrossedVariants(*packed, guard);

  // Each would load all the vectors that it touches, and most of those twice.
  constexpr int mostStepping = 4;
  if (isElementwise(fused) && llvm::count_if(views, isLeft) > mostStepping)
    return;
  // Single stores from a thread's neighbours would each write part of a sector.
  bool transposes = !isAlongLines(*packed) && packed->getAxes().size() == 1;
  bool loadsVectors = packed->getOps<LoadOp>().empty() || isElementwise(fused);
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
  if (isElementwise(fused)) {
    addSharedColumnVariants(*packed, guard, packing);
    addSharedRowVariants(*packed, guard, packing);
  }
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
  bool shifts = isElementwise(fused) || llvm::any_of(fused.getOps<LoadOp>(), [&](LoadOp load) {
                  return !load.getBounds().empty() ||
                         (expectation.get(load.getAddress()).value_or(0) % vectorBytes == 0 &&
                          !getView(load)->isBroadcast());
                });
  llvm::SaveAndRestore expecting(expected, shifts || !isRegular ? &expectation : nullptr);
  addVectorVariants(fused, guard);
}

/// Long lines of any length and at any address. A scan with one sweep is better staged.
void VariantBuilder::addPeeledVariants(FusedOp fused) {
  // Staged rows hold up to about so many.
  int64_t leastLength = fused.getOps<ScanOp>().empty() ? 1024 : 8192;
  Int length = host(fused.getSizes().back());
  if (fused.getAxes().size() > 1 || !isAlongLines(fused) || fused.getSizes().size() == 1 ||
      !fused.getSerial().empty() || fused.getOps<ReduceOp>().empty() ||
      length.getConstant().value_or(1) % vectorBytes == 0 ||
      llvm::any_of(getViews(fused), [](const View &view) { return view.component != nullptr; }))
    return;
  if (!fused.getOps<ScanOp>().empty() &&
      (Phases(fused).size() == 1 || !fused.getOps<ScatterOp>().empty() ||
       llvm::any_of(fused.getOps<ScanOp>(), std::mem_fn(&ScanOp::getReverse))))
    return;
  llvm::SaveAndRestore expecting(expected, &expectation);
  OwningOpRef<FusedOp> peeled = fused.clone();
  Int guard = assumeMerged(*peeled, expected, host);
  guard = assumeContiguous(*peeled, host) & guard;
  Phases phases(*peeled);
  addVariants(*peeled, phases, getRules(*peeled, phases, Packing::Peeled).chooseAlongLines(),
              (length >= (options.tileElements > 0 ? 1 : leastLength)) & guard);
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
  if (fused.getAxes().size() > 1 || !isAlongLines(fused) || isElementwise(fused))
    return;
  OwningOpRef<FusedOp> contiguous = fused.clone();
  Int guard = assumeContiguous(*contiguous, host);
  Phases phases(*contiguous);
  if (!phases.getCollectives().empty() &&
      (!hasManyPhases(phases) || !fused.getOps<ScanOp>().empty()))
    addVariants(*contiguous, phases,
                getRules(*contiguous, phases, Packing::Unaligned).chooseAlongLines(), guard);
}

/// For packed lines of several axes, which no vector divides, as in planes of 33 by 33.
void VariantBuilder::addPlaneVariants(FusedOp fused) {
  if (fused.getAxes().size() == 1 || !isAlongLines(fused) || isElementwise(fused))
    return;
  OwningOpRef<FusedOp> merged = fused.clone();
  Int guard = assumeMerged(*merged, &expectation, host);
  bool isKnown = host.product(merged->getSizes().drop_front(merged->getAxes().front() + 1))
                     .getConstant()
                     .has_value();
  if (!isKnown && merged->getSizes().size() == fused.getSizes().size())
    return;
  guard = (isKnown ? assumeExpectedStrides(*merged, expectation, host)
                   : assumeContiguous(*merged, host)) &
          guard;
  Phases phases(*merged);
  addVariants(*merged, phases, getRules(*merged, phases, Packing::Unaligned).chooseAlongLines(),
              guard);
}

/// For what nothing above takes, as the known size of its last dimension is no multiple of 16
/// bytes.
void VariantBuilder::addNarrowVariants(FusedOp fused) {
  if (fused.getAxes().size() == 1 && isAlongLines(fused) && !isElementwise(fused))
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
