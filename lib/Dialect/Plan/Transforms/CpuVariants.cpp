// The variants of a region on the CPU. Each is for the expected strides or for any, and for one
// choice of lanes. Long lines have a further one, which cuts them into chunks.

#include "CpuTiles.h"
#include "Guards.h"
#include "Orders.h"
#include "Sums.h"
#include "Sweeps.h"
#include "VariantBuilder.h"

using namespace mlir;

namespace kernelfuse::plan {

/// Chunks read their lines once more for each level of scans, which pays only with few tiles.
static constexpr int64_t mostChunkedTiles = 4, leastChunks = 4;

static void forgetComponents(FusedOp fused) {
  for (Operation &op : *fused.getBody()) {
    if (auto load = dyn_cast<LoadOp>(op))
      load.removeComponentAttr();
    else if (auto store = dyn_cast<StoreOp>(op))
      store.removeComponentAttr();
  }
}

/// Makes a constant of each view's stride that is expected to be 1.
static Int assumeDense(FusedOp fused, Expectation &expected, Emitter &host) {
  Int guard = host.boolean(true);
  for (const View &view : getViews(fused))
    for (size_t d = view.strides.size(); d-- > 0;)
      if (expected.get(view.strides[d].get()).value_or(d + 1 == view.strides.size()) == 1 &&
          host(fused.getSizes()[d]).getConstant() != 1)
        guard = assumeContiguous(view, d, host) & guard;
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
  OpBuilder builder = OpBuilder::atBlockEnd(step.getBody());
  builder.setInsertionPointToEnd(
      &VariantOp::create(builder, step.getLoc(), guard).getRegion().emplaceBlock());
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
        Int isLong = options.chunk > 0
                         ? grid.chunks > 1
                         : (grid.tiles <= mostChunkedTiles) & (grid.chunks >= leastChunks);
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
  // Rows that are cut from wider ones are contiguous, but do not merge.
  for (bool merges : {true, false}) {
    OwningOpRef<FusedOp> own = fused.clone();
    Int guard =
        merges && !fused.isLoop() ? assumeMerged(*own, &expectation, host) : host.boolean(true);
    if (!merges || own->getSizes().size() < fused.getSizes().size())
      addCpuFamily(*own, assumeDense(*own, expectation, host) & guard);
  }
  addCpuFamily(fused, host.boolean(true));
}

} // namespace kernelfuse::plan
