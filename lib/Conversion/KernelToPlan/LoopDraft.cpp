// Emits the scalar program of a loop: its step, and what joins it.

#include "LoopDraft.h"

#include "kernelfuse/Dialect/Kernel/IR/Tensors.h"
#include "kernelfuse/Support/Status.h"

using namespace mlir;

namespace kernelfuse::fusion {

/// What joins a loop may tie so many elements to one block.
static constexpr double mostTied = 256;

plan::Dims getReducedDims(kernel::ReduceOp reduce, ArrayRef<AffineExpr> indices) {
  plan::Dims dims = 0;
  for (int64_t axis : reduce.getAxes())
    if (std::optional<unsigned> d = getDimension(indices[axis]))
      dims |= plan::toDims(*d);
  return dims;
}

LoopDraft::LoopDraft(Region &region, Dataflow &flow, Emitter &host, CombinerFunctions &combiners,
                     Locate locate, Location loc)
    : draft(region, flow, host, combiners, loc), region(region), shape(*region.loop), flow(flow),
      combiners(combiners), locate(std::move(locate)), rank(region.sizes.size()) {}

LoopDraft::~LoopDraft() { region.sizes.truncate(rank); }

void LoopDraft::commit() {
  draft.commit(draft.measure());
  shape.whole |= whole;
  rank = region.sizes.size();
}

bool LoopDraft::canHold(plan::Dims dims) const {
  double elements = 1;
  for (int64_t d : plan::listDims(shape.whole | dims)) {
    auto size = dyn_cast<AffineConstantExpr>(region.sizes[d]);
    elements *=
        size && d > 0 ? static_cast<double>(std::max<int64_t>(size.getValue(), 1)) : 2 * mostTied;
  }
  return (dims & ~shape.whole) == 0 || elements <= mostTied;
}

plan::Dims LoopDraft::getAdded() const {
  return plan::toDims(
      llvm::to_vector(llvm::seq<int64_t>(static_cast<int64_t>(rank), std::ssize(region.sizes))));
}

Value LoopDraft::getResident(Value value) const {
  ResultRange finals = shape.op.getFinals();
  auto found = llvm::find(finals, value);
  return found == finals.end() ? value : shape.op.getStates()[found - finals.begin()];
}

Elements LoopDraft::collect(ArrayRef<Element> wanted, bool stopsAtSlices) {
  return flow.collect(wanted, [&](const Element &element) {
    Value value = element.value;
    return shape.places.contains(value) || locate(value) ||
           (flow.isCollective(value) && value.getDefiningOp() != shape.op) ||
           (stopsAtSlices && llvm::is_contained(shape.op.getSlices(), value));
  });
}

std::optional<Exprs> LoopDraft::embed(ArrayRef<AffineExpr> sizes, ArrayRef<Element> wanted) {
  Exprs indices(sizes.size());
  auto claim = [&](AffineExpr index, AffineExpr its) {
    std::optional<unsigned> own = getDimension(index), d = getDimension(its);
    if (own && d && !indices[*own] && !llvm::is_contained(indices, its) &&
        sizes[*own] == region.sizes[*d])
      indices[*own] = its;
  };
  Exprs own = flow.getIdentity(maxRank);
  Elements needed = collect(wanted, /*stopsAtSlices=*/true);
  for (const Element &element : needed)
    if (llvm::is_contained(shape.op.getOutputs(), element.value))
      claim(element.getIndices().front(), own.front());
  // Those of the highest rank say most.
  for (int64_t count = maxRank; count > 0; --count)
    for (const Element &element : needed)
      if (llvm::count_if(element.getIndices(), getDimension) == count)
        for (auto [index, its] :
             llvm::zip(element.getIndices(), shape.places.lookup(getResident(element.value))))
          claim(index, its);
  for (auto [d, size] : llvm::enumerate(sizes)) {
    if (isUnit(size))
      indices[d] = flow.shapes.getConstant(0);
    for (size_t its = 1; !indices[d]; ++its) {
      if (its == maxRank) {
        refusal = concatenate("the loop would have more than ", maxRank, " dimensions");
        return std::nullopt;
      }
      if (its == region.sizes.size())
        region.sizes.push_back(size);
      claim(own[d], own[its]);
    }
  }
  return indices;
}

static bool isSum(Block &combiner) {
  auto sum = combiner.back().getOperand(0).getDefiningOp<arith::AddFOp>();
  return sum && llvm::equal(sum->getOperands(), combiner.getArguments());
}

Values LoopDraft::createTotal(kernel::ReduceOp reduce, ValueRange sources, plan::Dims dims,
                              bool isPartial) {
  ValueRange inputs = sources.take_front(reduce.getNumResults());
  whole |= isPartial ? 0 : dims & ~plan::stepDim;
  return plan::TotalOp::create(draft.e, reduce.getLoc(), inputs.getTypes(),
                               combiners.outline(reduce.getBody()).getValue(), inputs,
                               sources.drop_front(inputs.size()), plan::listDims(dims),
                               reduce.getCommutative(), isPartial, isSum(reduce.getBody().front()))
      .getOutputs();
}

/// Each is made once, at its own place. Threads exchange it for any other.
bool LoopDraft::emitResident(const Element &element) {
  Value resident = getResident(element.value);
  Exprs place = shape.places.at(resident);
  Element own = flow.at(resident, place);
  if (!draft.find(own)) {
    auto reduce = resident.getDefiningOp<kernel::ReduceOp>();
    Values totals = createTotal(reduce, *emit(flow.getInputs(flow.inDomain(resident, place))),
                                getReducedDims(reduce, place), /*isPartial=*/false);
    for (auto [result, total] : llvm::zip_equal(reduce.getResults(), totals))
      draft.define(flow.at(result, place), total);
  }
  Value value = draft.find(own);
  SmallVector<int64_t> dimensions;
  Values indices;
  for (auto [index, its] : llvm::zip_equal(element.getIndices(), own.getIndices()))
    if (index != its) {
      dimensions.push_back(*getDimension(its));
      indices.push_back(draft.emitIndex(index));
    }
  if (resident != element.value)
    value = plan::LastOp::create(draft.e, value);
  if (!dimensions.empty()) {
    if (resident != element.value || llvm::is_contained(dimensions, 0))
      return false;
    whole |= plan::toDims(dimensions);
    exchanges = true;
    value = plan::ExchangeOp::create(draft.e, value, dimensions, indices);
  }
  draft.define(element, value);
  return true;
}

std::optional<Values> LoopDraft::emit(ArrayRef<Element> wanted) {
  AffineExpr step =
      isUnit(region.sizes.front()) ? flow.shapes.getConstant(0) : draft.e.getAffineDimExpr(0);
  for (const Element &element : collect(wanted, /*stopsAtSlices=*/false)) {
    Value value = element.value;
    bool isOutput = llvm::is_contained(shape.op.getOutputs(), value);
    usesSteps |= isOutput || shape.places.contains(value);
    usesFinals |= getResident(value) != value;
    if (draft.find(element))
      continue;
    if (const Buffer *buffer = locate(value)) {
      draft.load(element, *buffer);
    } else if (shape.places.contains(getResident(value))) {
      if (!emitResident(element))
        refusal = "it needs elements that other threads make";
    } else if (isOutput && element.getIndices().front() != step) {
      refusal = "it needs the outputs of other steps";
    } else if (!isOutput && flow.isCollective(value)) {
      refusal = "it needs what the loop has only once it is over";
    } else {
      draft.compute(element);
    }
    if (!refusal.empty())
      return std::nullopt;
  }
  return llvm::map_to_vector(wanted, [&](const Element &element) { return draft.find(element); });
}

void LoopDraft::emitStates() {
  kernel::RecurOp op = shape.op;
  ValueRange states = op.getStep().getArguments().drop_back(op.getInputs().size());
  Values carries;
  for (auto [state, start] :
       llvm::zip_equal(states, kernel::join(op.getInit(), op.getReplayed()))) {
    bool isReplayed = carries.size() >= op.getInit().size();
    Exprs place = shape.places.at(state), indices = place;
    SmallVector<int64_t> dimensions;
    for (AffineExpr index : llvm::make_filter_range(place, getDimension))
      dimensions.push_back(*getDimension(index));
    if (isReplayed)
      indices.insert(indices.begin(), draft.e.getAffineDimExpr(0).floorDiv(op.getIntervalOrOne()));
    Value first = emit(flow.at(start, indices))->front();
    carries.push_back(plan::CarryOp::create(draft.e, op.getLoc(), first.getType(), first,
                                            dimensions, op.getReverse() != isReplayed,
                                            isReplayed ? op.getIntervalOrOne() : 0));
    draft.define(flow.at(state, place), carries.back());
  }
  for (auto [state, carry, next] :
       llvm::zip_equal(states, carries, kernel::join(op.getNextStates(), op.getNextReplayed())))
    plan::AdvanceOp::create(draft.e, op.getLoc(), carry,
                            emit(flow.at(next, shape.places.at(state)))->front());
}

} // namespace kernelfuse::fusion
