// The variants of a loop. Each guess at its dynamic sizes has a layout, and each layout a variant
// with vectors where the expected strides allow them, and one for any strides.

#include "LoopAccesses.h"
#include "LoopCosts.h"
#include "VariantBuilder.h"

#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace kernelfuse::plan {

namespace {
/// For dynamic sizes: from how many lines it applies, how many it assumes, and how many of those
/// in the last dimension.
struct Guess {
  int64_t least, usual, inner;
};

struct Case {
  /// It applies where its strides hold, from so many lines up if they also fill its blocks.
  FusedOp fused;
  Int strides;
  int64_t lines;
  Layout layout;
};
} // namespace

static constexpr auto guesses = std::to_array<Guess>({{1 << 17, 1 << 18, 1024},
                                                      {1 << 15, 1 << 15, 1024},
                                                      {1 << 14, 1 << 14, 1024},
                                                      {1 << 14, 1 << 16, 1},
                                                      {1 << 12, 1 << 13, 1024},
                                                      {1 << 9, 1 << 11, 32},
                                                      {1 << 9, 1 << 11, 1},
                                                      {0, 1 << 7, 8}});
static constexpr auto turnedGuesses =
    std::to_array<Guess>({{1 << 13, 1 << 15, 1024}, {0, 1 << 11, 32}});

/// The sizes, with so many lines in the dynamic dimensions, of which the last has `inner` at most.
static SmallVector<int64_t> guessSizes(const Loop &loop, int64_t lines, int64_t inner) {
  constexpr int64_t usualLength = 2048;
  SmallVector<int64_t> sizes, unknown;
  for (int64_t d : llvm::seq<int64_t>(std::ssize(loop.fused.getSizes()))) {
    sizes.push_back(std::max<int64_t>(loop.getSize(d).value_or(d == 0 ? usualLength : 1), 1));
    if (d > 0 && !loop.getSize(d))
      unknown.push_back(d);
    lines =
        d > 0 && (loop.whole >> d & 1) == 0 ? std::max<int64_t>(lines / sizes.back(), 1) : lines;
  }
  if (unknown.size() > 1)
    sizes[unknown.back()] = std::min(lines, inner);
  if (!unknown.empty())
    sizes[unknown.front()] = unknown.size() > 1 ? lines / sizes[unknown.back()] : lines;
  return sizes;
}

static Int applies(const Case &one, const Loop &loop, Emitter &host) {
  if (one.lines == 0)
    return one.strides;
  Int lines = host.i64(1), fills = one.strides;
  for (int64_t d : loop.order) {
    Int size = host(loop.fused.getSizes()[d]);
    lines = (loop.whole >> d & 1) == 0 ? size * lines : lines;
    fills = size.getConstant() ? fills : (size * 2 > one.layout.getExtent(d)) & fills;
  }
  return (lines >= one.lines) & fills;
}

/// The last one applies to any sizes. There are none if no layout is sound.
static SmallVector<Case, 0> chooseCases(FusedOp fused, Int strides, ArrayRef<Guess> tried,
                                        const Architecture &architecture) {
  Loop staged(fused, Staging::Staged), merged(fused, Staging::Merged), plain(fused);
  SmallVector<const Loop *> stagings{&staged};
  if (merged.handed.size() < staged.handed.size())
    stagings.push_back(&merged);
  OwningOpRef<FusedOp> singles = fused.clone();
  dropVectors(*singles);
  bool isDynamic = llvm::any_of(staged.order, [&](int64_t d) { return !staged.getSize(d); });
  SmallVector<Case, 0> cases;
  for (auto [least, usual, inner] : tried.take_back(isDynamic ? tried.size() : 1)) {
    SmallVector<int64_t> sizes = guessSizes(staged, usual, inner);
    std::optional<Layout> layout = chooseLayout(stagings, sizes, architecture);
    if (!layout || !LoopTile(Loop(*singles, layout->staging), *layout).isSound())
      layout = chooseLayout(&plain, sizes, architecture);
    if (!layout)
      return {};
    if (!cases.empty() && cases.back().layout == *layout)
      cases.pop_back();
    cases.push_back({fused, strides, least, *layout});
  }
  return cases;
}

/// Later regions choose by what follows from a value that is now known.
static void replaceAndFold(Value from, Value to, Emitter &host) {
  SmallVector<std::pair<Value, Value>> pending{{from, to}};
  while (!pending.empty()) {
    auto [old, now] = pending.pop_back_val();
    SetVector<Operation *> users(llvm::from_range, old.getUsers());
    old.replaceAllUsesWith(now);
    for (Operation *user : users) {
      SmallVector<OpFoldResult> folded;
      if (!isa<ProgramOp>(user->getParentOp()) || user->getNumResults() != 1 ||
          failed(user->fold(folded)) || folded.empty())
        continue;
      auto value = dyn_cast<Value>(folded.front());
      pending.emplace_back(user->getResult(0),
                           value ? value
                                 : host.constant(cast<TypedAttr>(cast<Attribute>(folded.front()))));
    }
  }
}

static LogicalResult resolveShares(const Loop &loop, ArrayRef<Case> cases, Emitter &host) {
  for (StoreOp store : loop.fused.getOps<StoreOp>())
    for (int64_t d : listDims(getSharedDims(store))) {
      auto share = store.getPer()[d].getDefiningOp<ShareOp>();
      if (!share)
        continue;
      Int extent = host.i64(cases.back().layout.getExtent(d));
      for (const Case &one : llvm::reverse(cases.drop_back()))
        extent = applies(one, loop, host).choose(host.i64(one.layout.getExtent(d)), extent);
      IRRewriter rewriter(share);
      if (!extent.getConstant() && failed(moveValueDefinitions(rewriter, Value(extent), share)))
        return share.emitOpError("comes before the sizes of its loop");
      replaceAndFold(share, extent, host);
    }
  return success();
}

void VariantBuilder::addLoopVariant(FusedOp fused, const Layout &layout, Int guard) {
  if (guard.getConstant() == 0)
    return;
  fused.setLayoutAttr(layout.toAttribute(fused.getContext()));
  Loop loop(fused, layout.staging);
  LoopTile tile(loop, layout);
  Int blocks = host.i64(1);
  for (int64_t d : loop.order)
    blocks = tile.countBlocksAlong(d, host) * blocks;
  if (!loop.replayed.empty() && !tile.hasStashOnChip())
    fused.getStateMutable().assign(TemporaryOp::create(host, blocks * tile.getStashBytes()));
  OpBuilder builder = OpBuilder::atBlockEnd(dispatch.getBody());
  builder.setInsertionPointToEnd(
      &VariantOp::create(builder, fused.getLoc(), guard).getRegion().emplaceBlock());
  createLaunch(builder, fused, blocks);
}

LogicalResult VariantBuilder::addLoopVariants(FusedOp fused) {
  Loop loop(fused);
  expectAccesses(loop, expectation);
  SmallVector<Case, 0> cases =
      chooseCases(fused, host.boolean(true), guesses, *target.architecture);
  if (cases.empty())
    return emitError(loop.carries.front().getLoc())
           << "the step's threads would exchange more than " << maxSharedBytes
           << " bytes, which a block's shared memory does not hold; use a smaller state, or "
              "several recurrences";
  SmallVector<OwningOpRef<FusedOp>> turned;
  for (bool turnsAll : {false, true}) {
    FusedOp own = *turned.emplace_back(fused.clone());
    if (Int strides = assumeTurned(own, turnsAll, expectation, host); strides.getConstant() != 0) {
      SmallVector<Case, 0> its = chooseCases(own, strides, turnedGuesses, *target.architecture);
      cases.insert(cases.begin(), its.begin(), its.end());
    }
  }
  if (failed(resolveShares(loop, cases, host)))
    return failure();
  for (const Case &one : cases) {
    OwningOpRef<FusedOp> own = FusedOp(one.fused).clone();
    for (StoreOp store : own->getOps<StoreOp>())
      for (int64_t d : listDims(getSharedDims(store)))
        store.getPerMutable()[d].set(host.i64(one.layout.getExtent(d)));
    OwningOpRef<FusedOp> vectors = own->clone();
    Int guard = applies(one, loop, host), isAligned = assumeVectors(*vectors, host);
    addLoopVariant(*vectors, one.layout, isAligned & guard);
    dropVectors(*own);
    if (isAligned.getConstant() != 1)
      addLoopVariant(*own, one.layout, guard);
  }
  fused.erase();
  return success();
}

} // namespace kernelfuse::plan
