// Gives each recurrence a region, and lets the roots that follow it join that.

#include "Grouping.h"
#include "LoopDraft.h"
#include "kernelfuse/Layout/Bins.h"
#include "kernelfuse/Target/ParameterLayout.h"

using namespace mlir;

namespace kernelfuse::fusion {

LoopDraft Grouping::startLoopDraft(int64_t number, Location loc) {
  joins.clear();
  auto locate = [this, number](Value value) -> const Buffer * {
    return isInMemory(value) && getHome(value).region != number ? getHome(value).buffer : nullptr;
  };
  return {regions[number], flow, host, combiners, locate, loc};
}

static LogicalResult verifyStep(kernel::RecurOp op) {
  for (auto inner : op.getStep().getOps<kernel::CollectiveOpInterface>())
    if (!inner.isReduction())
      return emitError(inner.getLoc())
             << "the next state depends on this " << inner->getName().stripDialect()
             << " of a state, and a step can only reduce those; write it as a sum over a mask";
  return success();
}

LogicalResult Grouping::placeLoop(kernel::RecurOp op) {
  if (failed(verifyStep(op)))
    return failure();
  auto refuse = [&] {
    return emitError(op.getLoc()) << "the step's states and reductions have more than "
                                  << maxRank - 1
                                  << " different dimensions; merge some before the loop";
  };
  host.setLoc(op.getLoc());
  int64_t number = std::ssize(regions);
  Region &region = regions.emplace_back();
  region.axes = {0};
  region.mayUseTable = true;
  region.loop = LoopShape::find(flow, op, region.sizes);
  if (!region.loop)
    return refuse();
  LoopDraft loop = startLoopDraft(number, op.getLoc());
  loop.emitStates();
  SmallVector<std::pair<Value, Home>> stored;
  for (OpResult result :
       llvm::make_filter_range(op.getResults(), [&](Value own) { return live.contains(own); })) {
    Exprs sizes = flow.getSizes(result);
    bool isKept = llvm::is_contained(op.getKept(), result);
    Value source =
        isKept ? op.getStates()[result.getResultNumber() - op.getKept().front().getResultNumber()]
               : Value(result);
    std::optional<Exprs> indices =
        isKept ? region.loop->places.at(source)
               : loop.embed(sizes, flow.at(result, flow.getIdentity(sizes.size())));
    if (!indices)
      return refuse();
    Value value = loop.emit(flow.at(source, *indices))->front();
    if (isKept)
      indices->insert(indices->begin(), host.getAffineDimExpr(0));
    const Buffer &target = getTarget(Root{result}, result);
    loop.draft.e.setLoc(op.getLoc());
    Operation *store = loop.draft.store(value, target, {*indices});
    if (isKept)
      cast<plan::StoreOp>(store).getPerMutable().assign(host.i64(op.getIntervalOrOne()));
    stored.push_back({result, {&target, number}});
  }
  loop.commit();
  homes.insert_range(stored);
  return success();
}

/// The partial sums of so few lines are not worth two more launches.
static constexpr int64_t mostUnbinned = 256;

/// A loop sums along its steps, or else along its block's share of the axes. Many blocks add their
/// sums into bins, where that takes less memory. Gives what is left to do.
Root Grouping::storeParts(const Root &root, LoopDraft &loop, Exprs indices, ValueRange sources) {
  auto reduce = root.value.getDefiningOp<kernel::ReduceOp>();
  plan::Dims dims = getReducedDims(reduce, indices);
  bool isAlongSteps = (dims & plan::stepDim) != 0;
  Root rest = root;
  Values per, totals = loop.createTotal(reduce, sources, isAlongSteps ? plan::stepDim : dims,
                                        !isAlongSteps);
  bool mayBeBinned = !limits.isCpu && llvm::popcount(dims) == 1 &&
                     totals.front().getType().isF32() &&
                     totals.front().getDefiningOp<plan::TotalOp>().getSums();
  Int isBinned = host.boolean(false);
  for (int64_t axis : root.axes) {
    unsigned d = getDimension(indices[axis]).value_or(0);
    if (d == 0) {
      rest.sizes[axis] = flow.shapes.getConstant(1);
      indices[axis] = flow.shapes.getConstant(0);
    } else if (!isAlongSteps) {
      Int size = flow.shapes.onHost(root.sizes[axis]).max(1);
      Value share = plan::ShareOp::create(host);
      Int blocks = (size - 1) / host(share) + 1;
      if (mayBeBinned && (size > mostUnbinned).getConstant() != 0)
        isBinned = (blocks * 4 > bins::bytesOfSum) & (size > mostUnbinned);
      rest.sizes[axis] =
          flow.shapes.createSymbol(isBinned.choose(blocks.ceilDiv(bins::mostTerms), blocks));
      per.resize(std::max<size_t>(per.size(), d + 1), host.i64(1));
      per[d] = share;
    }
  }
  // Each bin starts at a whole vector.
  Int count = host.product(flow.shapes.onHost(rest.sizes)),
      pitch = isBinned.choose(count.ceilDiv(4) * 4, host.i64(0));
  for (Value total : totals) {
    Int bytes = isBinned.choose(pitch * bins::bytesOfSum, count * getByteSize(total.getType()));
    rest.parts.push_back(
        &createPacked(rest.sizes, total.getType(), plan::TemporaryOp::create(host, bytes)));
    auto store = cast<plan::StoreOp>(loop.draft.store(total, *rest.parts.back(), {indices}));
    store.getPerMutable().assign(per);
    if (pitch.getConstant() != 0)
      store.getBinsMutable().assign(pitch);
  }
  return rest;
}

bool Grouping::tryJoinLoop(const Root &root, int64_t number, std::string &reason) {
  Region &region = regions[number];
  auto reduce = dyn_cast_if_present<kernel::ReduceOp>(
      kernel::CollectiveOpInterface(root.collective).getOperation());
  auto refuse = [&](std::string why) {
    reason = std::move(why);
    return false;
  };
  if (root.isBase || (root.collective && !reduce))
    return refuse("only maps and reductions can join a loop");
  LoopDraft loop = startLoopDraft(number, root.value.getLoc());
  std::optional<Exprs> indices =
      loop.embed(root.sizes, root.getInputs(flow, flow.getIdentity(root.sizes.size())));
  std::optional<Values> sources =
      indices ? loop.emit(root.getInputs(flow, *indices)) : std::nullopt;
  if (!sources)
    return refuse(loop.refusal);
  if (loop.usesFinals && (loop.usesSteps || reduce))
    return refuse("it needs what the loop has only once it is over");
  // A block for each part of a new dimension would run the loop again for all that it exchanges.
  if (!loop.canHold(loop.whole | (loop.exchanges ? loop.getAdded() : 0)))
    return refuse("it needs elements that other blocks make");
  if (!fits(loop.draft.measure(), region, /*isShared=*/false, reason))
    return false;
  plan::Dims dims = reduce ? getReducedDims(reduce, *indices) : 0;
  if (!loop.canHold(loop.whole | dims)) {
    if (!reduce.getCommutative())
      return refuse("it combines in order what other blocks or steps make");
    Root rest = storeParts(root, loop, *indices, *sources);
    loop.commit();
    Refusal refusal{"it adds up the partial totals of a loop"};
    tryAlone(rest, refusal, /*force=*/true);
    joins.clear();
    return true;
  }
  Values made = reduce ? Values(reduce.getResults()) : Values{root.value};
  Values elements =
      reduce ? loop.createTotal(reduce, *sources, dims, /*isPartial=*/false) : *sources;
  for (auto [value, element] : llvm::zip_equal(made, elements)) {
    if (reduce) {
      region.loop->places[value] = *indices;
      loop.draft.define(flow.at(value, *indices), element);
    }
    if (reduce && !live.contains(value))
      continue;
    const Buffer &target = getTarget(root, value);
    loop.draft.store(element, target, root.getDestination(flow, *indices));
    if (!root.copyTo)
      homes[value] = {&target, number};
  }
  loop.commit();
  return true;
}

} // namespace kernelfuse::fusion
