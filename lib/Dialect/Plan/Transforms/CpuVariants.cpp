// The variants of a region on the CPU. Each is for arguments in row-major order, in column-major
// order or in any, and for one choice of lanes. Long lines have a further one, which cuts them into
// chunks.

#include "CpuTiles.h"
#include "Guards.h"
#include "Orders.h"
#include "Sums.h"
#include "Sweeps.h"
#include "VariantBuilder.h"

using namespace mlir;

namespace kernelfuse::plan {

/// Chunks read their lines once more for each level of scans, which pays only with one tile, or
/// with a few that are large.
static constexpr int64_t mostChunkedTiles = 4, leastChunks = 4, manyElements = 1 << 23;

static void forgetComponents(FusedOp fused) {
  for (Operation &op : *fused.getBody()) {
    if (auto load = dyn_cast<LoadOp>(op))
      load.removeComponentAttr();
    else if (auto store = dyn_cast<StoreOp>(op))
      store.removeComponentAttr();
  }
}

/// Makes a constant of each view's stride that is expected to be 1. With `areArgumentsTurned`, that
/// is the first of each argument.
static Int assumeDense(FusedOp fused, Expectation &expected, bool areArgumentsTurned,
                       Emitter &host) {
  Int guard = host.boolean(true);
  for (const View &view : getViews(fused)) {
    auto store = dyn_cast<StoreOp>(view.address->getOwner());
    bool isTurned = areArgumentsTurned && (!store || store.getAliased()) &&
                    getBuffer(view.address->get()).getDefiningOp<AddressOp>();
    for (size_t d = 0; d < view.strides.size(); ++d) {
      Value stride = view.strides[d].get();
      if (isConstantZero(stride) || host(fused.getSizes()[d]).getConstant() == 1)
        continue;
      if (isTurned || expected.get(stride).value_or(d + 1 == view.strides.size()) == 1)
        guard = assumeContiguous(view, d, host) & guard;
      if (isTurned)
        break;
    }
  }
  return guard;
}

/// Whether one chunk could overwrite what the others have yet to read.
static bool updatesLinesInPlace(const Variance &variance) {
  return llvm::any_of(variance.fused.getOps<StoreOp>(), [&](StoreOp store) {
    return store.getAliased() && (variance.getDims(store) & variance.steps) == 0;
  });
}

void VariantBuilder::addCpuVariant(FusedOp fused, int lanes, bool isWide, bool isChunked,
                                   Int guard) {
  if (isCovered || guard.getConstant() == 0)
    return;
  isCovered = guard.getConstant() == 1;
  // The members of a batch may take different variants, so those share no temporary.
  SmallVector<OwningOpRef<FusedOp>> sweeps;
  SmallVector<FusedOp> parts{fused};
  if (Phases phases(fused); phases.mixesDirections()) {
    sweeps = splitPhases(fused, phases, host);
    parts = llvm::map_to_vector(sweeps, [](OwningOpRef<FusedOp> &part) { return *part; });
  }
  OpBuilder builder = OpBuilder::atBlockEnd(dispatch.getBody());
  builder.setInsertionPointToEnd(
      &VariantOp::create(builder, dispatch.getLoc(), guard).getRegion().emplaceBlock());
  for (FusedOp part : parts) {
    CpuTiles tiles(part, *instructionSet, options, symbols);
    int levels = isChunked ? tiles.variance.levelCount : 0;
    for (int level : levels > 0 ? llvm::seq(levels + 1) : llvm::seq(-1, 0)) {
      part.setCpuTileAttr(tiles.getTile(lanes, isWide, level));
      CpuGrid grid(tiles.variance, part.getCpuTileAttr(), host);
      if (level == 0)
        part.getStateMutable().assign(
            TemporaryOp::create(host, grid.tiles * grid.chunks * grid.getEntryBytes()));
      createLaunch(builder, part, grid.countTasks());
    }
    part.getStateMutable().clear();
    part.removeCpuTileAttr();
  }
}

void VariantBuilder::addCpuFamily(FusedOp fused, Int strides) {
  if (isCovered || strides.getConstant() == 0)
    return;
  CpuTiles tiles(fused, *instructionSet, options, symbols);
  for (auto [lanes, isBest] : tiles.chooseLanes(host)) {
    for (bool isWide : {true, false}) {
      if (isWide && !tiles.canBeWide(lanes))
        continue;
      Int guard = isBest & strides;
      if (isWide)
        guard = (host(fused.getSizes()[lanes]) > instructionSet->getLanes()) & guard;
      if (tiles.variance.levelCount > 0 && options.chunk >= 0 &&
          !updatesLinesInPlace(tiles.variance)) {
        CpuGrid grid(tiles.variance, tiles.getTile(lanes, isWide, /*level=*/0), host);
        Int isLarge = host.product(fused.getSizes()) >= manyElements;
        Int hasFewTiles = grid.tiles <= isLarge.choose(host.i64(mostChunkedTiles), host.i64(1));
        Int isLong =
            options.chunk > 0 ? grid.chunks > 1 : hasFewTiles & (grid.chunks >= leastChunks);
        addCpuVariant(fused, lanes, isWide, /*isChunked=*/true, isLong & guard);
      }
      addCpuVariant(fused, lanes, isWide, /*isChunked=*/false, guard);
    }
    if (isBest.getConstant() == 1)
      break;
  }
}

void VariantBuilder::addCpuVariants(FusedOp fused) {
  forgetComponents(fused);
  if (!fused.isLoop()) {
    foldOneHotSums(fused, symbols, host);
    mirrorDimensions(fused, expectation, host);
    if (SmallVector<int64_t> order = findMemoryOrder(fused, expectation); !order.empty())
      setDimensions(fused, order, Value(), Value());
  }
  // Axes that are combined in order keep their order.
  bool mayTurn =
      !fused.isLoop() && fused.getSizes().size() > 1 &&
      (fused.getAxes().size() == 1 || isElementwise(fused) || Phases(fused).onlyCommutes());
  for (bool isTurned : {false, true}) {
    if (isCovered || (isTurned && !mayTurn))
      break;
    OwningOpRef<FusedOp> dense = fused.clone();
    Int guard = assumeDense(*dense, expectation, isTurned, host);
    if (isTurned)
      setDimensions(*dense, llvm::to_vector(llvm::reverse(llvm::seq(std::ssize(fused.getSizes())))),
                    Value(), Value());
    // Rows that are cut from wider ones are contiguous, but do not merge.
    OwningOpRef<FusedOp> merged = dense->clone();
    Int merges = fused.isLoop() ? host.boolean(false)
                                : assumeMerged(*merged, isTurned ? nullptr : &expectation, host);
    if (merged->getSizes().size() < fused.getSizes().size())
      addCpuFamily(*merged, merges & guard);
    addCpuFamily(*dense, guard);
  }
  addCpuFamily(fused, host.boolean(true));
}

} // namespace kernelfuse::plan
