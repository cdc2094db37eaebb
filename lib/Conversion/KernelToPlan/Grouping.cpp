// Places a program's roots in regions: where it is legal, fits the budget, and saves bytes.

#include "Grouping.h"
#include "kernelfuse/IR/Diagnostics.h"

#include "SecondAxis.h"
#include "kernelfuse/Support/Status.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include <map>

using namespace mlir;

namespace kernelfuse::fusion {

/// A budget with no room for two operands and a result cannot be met by splitting.
static constexpr int64_t leastViews = 3;
/// One element that is made from the totals of more regions than this joins none of them, so that
/// they stay alike and can be batched.
static constexpr size_t maxGatheredRegions = 3;

/// Emits the root itself, from its inputs. Gives the values that it keeps, with their buffers.
SmallVector<std::pair<Value, const Buffer *>> Grouping::emitRoot(const Root &root, Draft &draft,
                                                                 const Embedding &embedding) {
  kernel::Outcome outcome;
  for (const Buffer *part : root.parts)
    outcome.values.push_back(draft.load(*part, embedding.indices));
  for (const Element &input : root.getInputs(flow, embedding.indices, embedding.isLate))
    outcome.values.push_back(draft.find(input));
  if (kernel::CollectiveOpInterface collective = root.collective) {
    draft.e.setLoc(collective.getLoc());
    outcome = collective.buildCollective(draft, flow.inDomain(root.value, embedding.indices),
                                         outcome.values);
  }
  Values made{root.value};
  if (root.collective && !outcome.destination)
    made = root.collective->getResults();
  SmallVector<std::pair<Value, const Buffer *>> kept;
  for (auto [value, element] : llvm::zip_equal(made, outcome.values)) {
    if (root.collective && !live.contains(value))
      continue;
    const Buffer &target =
        root.hasBase() && bases.contains(value) ? *bases[value].buffer : getTarget(root, value);
    Destination to =
        outcome.destination ? *outcome.destination : root.getDestination(flow, embedding.indices);
    to.unchecked |= embedding.isLate;
    draft.store(element, target, to);
    if (root.copyTo)
      continue;
    kept.emplace_back(value, &target);
    if (!outcome.destination && !root.isBase && root.views.empty())
      draft.define(flow.at(value, embedding.indices, embedding.isLate), element);
  }
  return kept;
}

static bool fitsOnChip(const Footprint &footprint, const RegionLimits &limits) {
  if (footprint.collectives > limits.collectives)
    return false;
  // A wide state is loaded and stored in any case, so it may as well go where it is wanted.
  // Until unused temporaries are dropped, that makes three views of each value.
  return footprint.collectives == 0 ||
         (footprint.views <=
              std::max<int64_t>(limits.viewsWithCollectives, 3 * footprint.stateValues) &&
          (footprint.collectives == 1 || footprint.stateBytes <= limits.stateBytes));
}

bool Grouping::fits(const Footprint &footprint, const Region &region, bool isShared,
                    std::string &reason) const {
  std::array<int64_t, 4> widths = footprint.widths;
  // Variants add the look-back state's address. If a long line takes several launches, they also
  // add a temporary for each value that is handed on, with strides for lines and for elements.
  widths.back() += footprint.collectives > 0;
  if (isShared && (footprint.reduces || footprint.collectives > 1))
    widths.back() += footprint.stateValues + 2 * (std::ssize(region.sizes) - 1);
  Capacity capacity(limits, region.sizes);
  if (int64_t bytes = ParameterLayout::getBytes(widths);
      bytes > limits.parameterBytes && !region.mayUseTable)
    reason = concatenate("the kernel would take ", bytes,
                         " bytes of parameters, and the budget is ", limits.parameterBytes);
  else if (footprint.views > capacity.views || footprint.ops > capacity.ops)
    reason = "the kernel would be too large to compile quickly";
  else if (isShared && !fitsOnChip(footprint, limits))
    reason = "the kernel's tile would not fit on chip";
  else
    return true;
  return false;
}

/// Decides which axes make up the lines, now that a root has been added. Gives false if none can.
static bool assignAxes(Region &region, const Region::Mark &before, const Embedding &embedding,
                       const RegionLimits &limits) {
  // The root's own collective comes last, and any before it shift along the lines.
  bool isOwn = !embedding.axes.empty();
  for (Operation &op : llvm::reverse(*region.body)) {
    if (&op == before.last)
      break;
    if (isa<plan::CollectiveOpInterface>(op))
      region.ownAxes[&op] = std::exchange(isOwn, false) ? embedding.axes : region.axes;
  }
  if (region.axes.empty())
    region.axes = embedding.axes;
  if (region.serial.empty() && !embedding.axes.empty() && embedding.axes != region.axes) {
    region.serial = embedding.axes;
    if (suitsSerialLoop(region, limits))
      return true;
    std::swap(region.axes, region.serial);
  }
  return region.serial.empty() || suitsSerialLoop(region, limits);
}

bool Grouping::tryJoin(const Root &root, int64_t number, const Embedding &embedding, bool force,
                       Refusal &refusal) {
  Region &region = regions[number];
  Draft draft(region, flow, host, combiners, root.value.getLoc());
  Elements needed = flow.collect(
      root.getInputs(flow, embedding.indices, embedding.isLate), [&](const Element &element) {
        return isInMemory(element.value) || region.elements.contains(element.getKey());
      });
  for (const Element &element : needed) {
    if (draft.find(element))
      continue;
    if (!isInMemory(element.value)) {
      draft.compute(element);
      continue;
    }
    Home home = getHome(element.value);
    if (home.region != number) {
      draft.load(element, *home.buffer);
    } else if (!draft.shift(element)) {
      refusal.reason = "it needs elements that other threads make";
      return false;
    }
  }
  auto kept = emitRoot(root, draft, embedding);
  Footprint footprint = draft.measure();
  if (!force && !fits(footprint, region, /*isShared=*/!region.body->empty(), refusal.reason)) {
    refusal.full = number;
    return false;
  }
  Region::Mark before = region.mark();
  draft.commit(footprint);
  if (!assignAxes(region, before, embedding, limits)) {
    region.shrinkTo(before);
    refusal.reason = root.axes.empty() ? "it needs the totals along another axis"
                                       : "it works along another axis";
    return false;
  }
  if (std::exchange(joinedRegion, number) != number)
    joins.clear();
  joins.push_back({nextRoot - 1, before, llvm::to_vector(llvm::make_first_range(kept))});
  if (preludes.contains(root.value))
    lastPrelude = number;
  for (auto [value, buffer] : kept)
    (root.isBase ? bases : homes)[value] = {buffer, number};
  // A scan that joined it could not scatter its results too.
  if (root.isBase && region.axes.empty())
    region.closedBecause = "that one stores the base of a scatter";
  for (const Element &element : needed)
    if (isInMemory(element.value))
      lastUsers[element.value] = std::max(lastUsers.lookup(element.value), number);
  return true;
}

bool Grouping::tryExisting(const Root &root, ArrayRef<Element> needed, Refusal &refusal) {
  int64_t producer = -1, sibling = -1;
  Elements leaves;
  DenseSet<int64_t> producers;
  for (const Element &element : needed) {
    if (!isInMemory(element.value))
      continue;
    leaves.push_back(element);
    producer = std::max(producer, getHome(element.value).region);
    producers.insert(getHome(element.value).region);
    // Sharing a broadcast saves next to nothing, and would keep like regions from being batched.
    if (getMovedBytes(element.value, element.indices, root.sizes) > 0)
      sibling = std::max(sibling, lastUsers.lookup_or(element.value, -1));
  }
  producers.erase(-1);
  // Values that are made from indices alone, such as random bits, share no load with their like.
  if (leaves.empty() && !root.collective && !root.copyTo && !root.isBase &&
      !returnedAs.contains(root.value))
    sibling = std::ssize(regions) - 1;
  // What is made in a region can only be had at its own indices, so it decides how dimensions
  // match.
  std::ranges::sort(leaves, std::greater(),
                    [&](const Element &leaf) { return getHome(leaf.value).region; });
  bool gathers = preludes.contains(root.value) ||
                 (producers.size() > maxGatheredRegions && llvm::all_of(root.sizes, isUnit));

  llvm::SmallSetVector<int64_t, 4> candidates;
  candidates.insert_range(
      std::array{producer, sibling, preludes.contains(root.value) ? lastPrelude : -1});
  for (int64_t number : candidates) {
    if (number < std::max<int64_t>(producer, 0))
      continue;
    if (regions[number].loop) {
      if (number == producer && tryJoinLoop(root, number, refusal.reason))
        return true;
      continue;
    }
    Refusal own{regions[number].closedBecause};
    if (root.hasBase() && number <= bases.lookup(root.value).region)
      own.reason = "its base must be stored first";
    if (gathers && !regions[number].axes.empty())
      own.reason = "it needs the totals of many kernels";
    std::optional<Embedding> embedding;
    if (own.reason.empty())
      embedding = embed(root, leaves, regions[number], number == producer, program.getContext(),
                        own.reason);
    if (embedding && tryJoin(root, number, *embedding, /*force=*/false, own))
      return true;
    if (refusal.reason.empty() || own.full >= 0)
      refusal = own;
  }
  return false;
}

bool Grouping::backUp(const Refusal &refusal) {
  if (refusal.full != joinedRegion || joins.empty())
    return false;
  if (lastReaders.empty())
    lastReaders = findLastReaders(flow, roots);
  Region &region = regions[joinedRegion];
  SmallVector<Join, 0> ends = joins;
  ends.push_back({nextRoot - 1, region.mark(), {}});

  // A value crosses each end from its first use here until its last reader.
  SmallVector<Boundary> boundaries;
  std::multimap<size_t, int64_t> crossing;
  int64_t bytes = 0;
  auto *next = region.firstIndices.begin();
  for (const Join &end : ends) {
    for (; next != region.firstIndices.begin() + end.before.firstIndices; ++next) {
      auto [value, indices] = *next;
      bool needsStore = homes.lookup(value).region == joinedRegion && !returnedAs.contains(value);
      bytes += crossing
                   .emplace(lastReaders.lookup(value),
                            getMovedBytes(value, indices, region.sizes) * (needsStore ? 2 : 1))
                   ->second;
    }
    for (; !crossing.empty() && crossing.begin()->first < end.position;
         crossing.erase(crossing.begin()))
      bytes -= crossing.begin()->second;
    boundaries.push_back({end.before.footprint.ops, bytes});
  }
  size_t chosen = chooseBoundary(boundaries);
  if (chosen == joins.size())
    return false;

  for (const Join &join : llvm::drop_begin(joins, chosen))
    for (Value value : join.kept)
      if (!homes.erase(value))
        bases.erase(value);
  region.shrinkTo(joins[chosen].before);
  region.closedBecause = refusal.reason + "; a split here moves the fewest bytes";
  nextRoot = joins[chosen].position;
  joins.clear();
  return true;
}

/// The views of the root's shape that the budget has room for, each an address and strides.
int64_t Grouping::countAffordableViews(const Root &root) const {
  int64_t rank = llvm::count_if(root.sizes, std::not_fn(isUnit));
  auto getBytes = [](int64_t words) { return ParameterLayout::getBytes({0, 0, 0, words}); };
  return (limits.parameterBytes - getBytes(rank)) / getBytes(1 + rank);
}

/// Keeps and places some of what a root needs, so that the rest is smaller.
bool Grouping::split(const Root &root, ArrayRef<Element> needed) {
  auto inMemory = [&](Value value) { return isInMemory(value); };
  Capacity capacity(limits, root.sizes);
  if (countAffordableViews(root) >= leastViews)
    capacity.views = std::min(capacity.views, countAffordableViews(root));
  // One view is the store. Where the rest is too hopeful, the limit halves until it cuts.
  Values cut;
  for (--capacity.views; capacity.views > 1 && cut.empty(); capacity.views /= 2)
    cut = chooseCutsToFit(flow, needed, root.sizes, capacity, inMemory);
  if (cut.empty() && root.collective)
    for (const Element &input : root.getInputs(flow, flow.getIdentity(root.sizes.size())))
      if (!flow.getInputs(input).empty())
        cut.push_back(input.value);

  bool placed = false;
  for (Value value : cut)
    if (!isInMemory(value)) {
      place(Root::forKept(flow, value), /*isInOrder=*/false);
      placed = true;
    }
  joins.clear();
  return placed;
}

bool Grouping::tryAlone(const Root &root, const Refusal &refusal, bool force) {
  Region &region = regions.emplace_back();
  region.reason = refusal.reason;
  region.mayUseTable = force || countAffordableViews(root) < leastViews;
  Refusal own;
  if (tryJoin(root, std::ssize(regions) - 1, embedInNew(root, region, program.getContext()), force,
              own))
    return true;
  regions.pop_back();
  return false;
}

void Grouping::place(const Root &root, bool isInOrder) {
  host.setLoc(root.value.getLoc());
  for (;;) {
    Elements needed =
        flow.collect(root.getInputs(flow, flow.getIdentity(root.sizes.size())),
                     [&](const Element &element) { return isInMemory(element.value); });
    Refusal refusal;
    bool staysAlone = root.isBase && !flow.getOrigin(root.source).followsCollective;
    if ((!staysAlone && tryExisting(root, needed, refusal)) || (isInOrder && backUp(refusal)))
      return;
    if (tryAlone(root, refusal, /*force=*/false))
      return;
    if (!split(root, needed)) {
      tryAlone(root, refusal, /*force=*/true);
      return;
    }
  }
}

void Grouping::writeDelayed(unsigned result) {
  Root root{results[result], nullptr, {}, {}, flow.getSizes(results[result]), {}, result};
  Region &region = regions.emplace_back();
  region.reason = "it overwrites an argument that other threads or later kernels read";
  region.mayUseTable = true;
  Exprs indices = embedInNew(root, region, program.getContext()).indices;
  Draft draft(region, flow, host, combiners, root.value.getLoc());
  Element element = flow.at(root.value, indices);
  draft.load(element, *standIns[result]);
  draft.store(draft.find(element), getResult(result), {indices});
  draft.commit(draft.measure());
}

void Grouping::listRoots() {
  SmallVector<Root, 0> early, copies;
  for (auto [number, result] : llvm::enumerate(results)) {
    Value value = flow.resolve(result);
    if (cuts.contains(value) && !returnedAs.contains(value))
      returnedAs[value] = number;
    else
      copies.append(Root::forCopy(flow, cuts, value, number));
  }
  for (Value value : flow.getLiveValues()) {
    if (auto op = value.getDefiningOp<kernel::CollectiveOpInterface>();
        op && op.getInitialValue()) {
      // A base comes first where it can, so that a scatter can join the scan of its indices.
      Root base = Root::forBase(flow, value);
      auto source = base.source.getDefiningOp<kernel::IndexedOpInterface>();
      if (flow.getOrigin(base.source).followsCollective)
        roots.push_back(base);
      else if (!source || !source.isUnspecified())
        early.push_back(base);
    }
    if (cuts.contains(value))
      roots.push_back(Root::forKept(flow, value));
  }
  roots.append(copies);
  orderByRelation(flow, preludes, roots);
  roots.insert(roots.begin(), early.begin(), early.end());
}

Grouping::Grouping(func::FuncOp program, Dataflow &flow, Emitter &host,
                   CombinerFunctions &combiners, const RegionLimits &limits,
                   const DenseSet<unsigned> &delayed)
    : program(program), results(program.front().back().getOperands()), flow(flow), host(host),
      combiners(combiners), limits(limits), preludes(findPreludes(flow)),
      cuts(chooseCuts(flow, results, preludes)) {
  live.insert_range(flow.getLiveValues());
  for (unsigned number = 0; number < results.size(); ++number)
    if (delayed.contains(number))
      standIns[number] = &createTemporary(results[number]);
  listRoots();
}

LogicalResult Grouping::placeAll() {
  while (nextRoot < roots.size()) {
    const Root &root = roots[nextRoot++];
    if (failed(checkInterrupt(root.value.getLoc())))
      return failure();
    if (!root.copyTo && isInMemory(root.value))
      continue;
    if (auto recur = root.value.getDefiningOp<kernel::RecurOp>(); !recur || root.copyTo)
      place(root, /*isInOrder=*/true);
    else if (failed(placeLoop(recur)))
      return failure();
  }
  for (unsigned number = 0; number < results.size(); ++number)
    if (standIns.contains(number))
      writeDelayed(number);
  return success();
}

Grouping::~Grouping() {
  for (Region &region : regions)
    region.body->dropAllReferences();
}

} // namespace kernelfuse::fusion
