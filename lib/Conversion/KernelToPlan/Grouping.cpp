// Places a program's roots in regions: where it is legal, fits the budget, and saves bytes.

#include "Grouping.h"

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/Support/Status.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kernelfuse::fusion {

/// A region with collectives holds its tile in registers and their totals in shared memory.
static constexpr int64_t maxCollectives = 8, maxSharedStateBytes = 128,
                         maxViewsWithCollectives = 32;

const Buffer &Grouping::getOperand(unsigned number, Value value) {
  const Buffer *&known = operands[number];
  if (!known) {
    Buffer buffer{plan::AddressOp::create(host, number),
                  {},
                  flow.getSizes(value),
                  getElementTypeOrSelf(value)};
    for (auto [d, size] : llvm::enumerate(buffer.sizes))
      buffer.strides.push_back(isUnit(size) ? Value(host.i64(0))
                                            : Value(plan::StrideOp::create(host, number, d)));
    known = &buffers.emplace_back(std::move(buffer));
  }
  return *known;
}

const Buffer &Grouping::getArgument(unsigned number) {
  return getOperand(number, program.getArgument(number));
}

const Buffer &Grouping::getResult(unsigned number) {
  return getOperand(program.getNumArguments() + number, results[number]);
}

const Buffer &Grouping::createPacked(Value value, Value address) {
  Buffer buffer{address, {}, flow.getSizes(value), getElementTypeOrSelf(value)};
  Values sizes = flow.shapes.onHost(buffer.sizes);
  for (size_t d = 0; d < sizes.size(); ++d)
    buffer.strides.push_back(host.product(ValueRange(sizes).drop_front(d + 1)));
  return buffers.emplace_back(std::move(buffer));
}

const Buffer &Grouping::createTemporary(Value value) {
  Int bytes = host.product(flow.shapes.onHost(flow.getSizes(value))) *
              getByteSize(getElementTypeOrSelf(value));
  return createPacked(value, plan::TemporaryOp::create(host, bytes));
}

Grouping::Home Grouping::getHome(Value value) {
  Home &home = homes[value];
  if (home.buffer)
    return home;
  if (auto argument = dyn_cast<BlockArgument>(value))
    home.buffer = &getArgument(argument.getArgNumber());
  else
    home.buffer = &createPacked(
        value, plan::ConstantOp::create(
                   host, cast<ElementsAttr>(value.getDefiningOp<arith::ConstantOp>().getValue())));
  return home;
}

const Buffer &Grouping::getTarget(const Root &root, Value value) {
  std::optional<unsigned> result = root.copyTo ? root.copyTo : returnedAs.lookup(value);
  if (result)
    return standIns.contains(*result) ? *standIns[*result] : getResult(*result);
  // Whether another region reads it is not known yet, so its store is counted now and dropped
  // later.
  return createTemporary(value);
}

/// Emits the root itself, from its inputs. Gives the values that it keeps, with their buffers.
SmallVector<std::pair<Value, const Buffer *>> Grouping::emitRoot(const Root &root, Draft &draft,
                                                                 const Embedding &embedding) {
  Values inputs, made{root.value};
  for (const Element &input : root.getInputs(flow, embedding.indices))
    inputs.push_back(draft.find(input));
  bool compacts = isa_and_present<kernel::CompactOp>(root.collective);
  if (root.collective && !compacts) {
    made = root.collective->getResults();
    inputs = draft.combine(root.collective, combiners.get(root.collective), inputs);
  }
  SmallVector<std::pair<Value, const Buffer *>> kept;
  for (auto [value, element] : llvm::zip(made, inputs)) {
    if (root.collective && !live.contains(value))
      continue;
    const Buffer &target = getTarget(root, value);
    if (compacts)
      draft.compact(inputs, combiners.get(root.collective), target, embedding.indices);
    else
      draft.store(element, target, root.getDestination(flow, embedding.indices));
    if (root.copyTo)
      continue;
    kept.emplace_back(value, &target);
    if (!compacts && root.views.empty())
      draft.define(flow.at(value, embedding.indices), element);
  }
  return kept;
}

bool Grouping::fits(const Footprint &footprint, const Region &region, bool isShared,
                    std::string &reason) const {
  std::array<int64_t, 4> widths = footprint.widths;
  // Variants add the look-back state's address. If a long line takes several launches, they also
  // add a temporary for each value that is handed on, with strides for lines and for elements.
  widths.back() += footprint.collectives > 0;
  if (isShared && (footprint.reduces || footprint.collectives > 1))
    widths.back() += footprint.stateValues + 2 * (std::ssize(region.sizes) - 1);
  if (int64_t bytes = ParameterLayout::getBytes(widths); bytes > budget)
    reason = concatenate("the kernel would take ", bytes,
                         " bytes of parameters, and the budget is ", budget);
  else if (footprint.views > maxViewsPerRegion || footprint.ops > maxOpsPerRegion)
    reason = "the kernel would be too large to compile quickly";
  else if (isShared && footprint.collectives > 0 &&
           (footprint.collectives > maxCollectives || footprint.views > maxViewsWithCollectives ||
            (footprint.collectives > 1 && footprint.stateBytes > maxSharedStateBytes)))
    reason = "the kernel's tile would not fit on chip";
  else
    return true;
  return false;
}

bool Grouping::tryJoin(const Root &root, int64_t number, const Embedding &embedding, bool force,
                       std::string &reason) {
  Region &region = regions[number];
  Draft draft(region, flow, host, root.value.getLoc());
  Elements needed =
      flow.collect(root.getInputs(flow, embedding.indices), [&](const Element &element) {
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
    if (home.region == number) {
      reason = "it needs elements that other threads make";
      return false;
    }
    draft.load(element, *home.buffer);
  }
  auto kept = emitRoot(root, draft, embedding);
  Footprint footprint = draft.measure();
  if (!force && !fits(footprint, region, /*isShared=*/!region.body->empty(), reason))
    return false;

  draft.commit(std::move(footprint));
  if (root.collective)
    region.axes = embedding.axes;
  for (auto [value, buffer] : kept)
    homes[value] = {buffer, number};
  for (const Element &element : needed)
    if (isInMemory(element.value))
      lastUsers[element.value] = std::max(lastUsers.lookup(element.value), number);
  return true;
}

bool Grouping::tryExisting(const Root &root, ArrayRef<Element> needed, std::string &reason) {
  int64_t producer = -1, sibling = -1, last = std::ssize(regions) - 1;
  Elements leaves;
  for (const Element &element : needed) {
    if (!isInMemory(element.value))
      continue;
    leaves.push_back(element);
    producer = std::max(producer, getHome(element.value).region);
    sibling = std::max(sibling, lastUsers.lookup_or(element.value, -1));
  }
  // What is made in a region can only be had at its own indices, so it decides how dimensions
  // match.
  std::ranges::sort(leaves, std::greater(),
                    [&](const Element &leaf) { return getHome(leaf.value).region; });

  llvm::SmallSetVector<int64_t, 3> candidates;
  candidates.insert_range(std::array{producer, sibling});
  // Unrelated elementwise work of one shape saves no bytes, but it saves a launch.
  if (last >= 0 && !root.collective && regions[last].axes.empty())
    candidates.insert(last);
  for (int64_t number : candidates) {
    if (number < std::max<int64_t>(producer, 0))
      continue;
    std::string refusal;
    std::optional<Embedding> embedding =
        embed(root, leaves, regions[number], program.getContext(), refusal);
    if (embedding && tryJoin(root, number, *embedding, /*force=*/false, refusal))
      return true;
    if (reason.empty())
      reason = refusal;
  }
  return false;
}

/// Keeps and places some of what a root needs, so that the rest is smaller.
bool Grouping::split(const Root &root, ArrayRef<Element> needed) {
  auto inMemory = [&](Value value) { return isInMemory(value); };
  // A view takes an address and strides. Where that is too hopeful, the limit halves until it cuts.
  int64_t viewBytes =
      8 * (1 + std::max<int64_t>(1, llvm::count_if(root.sizes, std::not_fn(isUnit))));
  int64_t views = std::min(maxViewsPerRegion - 1, budget / viewBytes - 2);
  Values cut;
  for (; views >= 1 && cut.empty(); views /= 2)
    cut = chooseCutsToFit(flow, needed, views, inMemory);
  if (cut.empty() && root.collective)
    for (const Element &input : root.getInputs(flow, flow.getIdentity(root.sizes.size())))
      if (!flow.getInputs(input).empty())
        cut.push_back(input.value);
  if (cut.empty())
    cut = chooseCutsToFit(flow, needed, 1, inMemory);
  bool placed = false;
  for (Value value : cut)
    if (!isInMemory(value)) {
      place(Root::forKept(flow, {}, value));
      placed = true;
    }
  return placed;
}

void Grouping::place(const Root &root) {
  host.setLoc(root.value.getLoc());
  for (;;) {
    Elements needed =
        flow.collect(root.getInputs(flow, flow.getIdentity(root.sizes.size())),
                     [&](const Element &element) { return isInMemory(element.value); });
    std::string reason, tooLarge;
    if (tryExisting(root, needed, reason))
      return;
    auto tryAlone = [&](bool force) {
      Region &region = regions.emplace_back();
      region.reason = reason;
      if (tryJoin(root, std::ssize(regions) - 1, embedInNew(root, region, program.getContext()),
                  force, tooLarge))
        return true;
      regions.pop_back();
      return false;
    };
    if (tryAlone(/*force=*/false))
      return;
    // What cannot be split is left for kernel-verify-budget to judge.
    if (!split(root, needed)) {
      tryAlone(/*force=*/true);
      return;
    }
  }
}

void Grouping::writeDelayed(unsigned result) {
  Root root{results[result], nullptr, {}, {}, flow.getSizes(results[result]), {}, result};
  Region &region = regions.emplace_back();
  region.reason = "it overwrites an argument that other threads or later kernels read";
  Exprs indices = embedInNew(root, region, program.getContext()).indices;
  Draft draft(region, flow, host, root.value.getLoc());
  Element element = flow.at(root.value, indices);
  draft.load(element, *standIns[result]);
  draft.store(draft.find(element), getResult(result), {indices, {}, false});
  draft.commit(draft.measure());
}

Grouping::Grouping(func::FuncOp program, Dataflow &flow, Emitter &host,
                   CombinerFunctions &combiners, int64_t budget, const DenseSet<unsigned> &delayed)
    : program(program), results(program.front().back().getOperands()), flow(flow), host(host),
      combiners(combiners), budget(budget), cuts(chooseCuts(flow, results)) {
  live.insert_range(flow.getLiveValues());
  SmallVector<Root> copies;
  for (auto [number, result] : llvm::enumerate(results)) {
    Value value = flow.resolve(result);
    if (delayed.contains(number))
      standIns[number] = &createTemporary(result);
    if (cuts.kept.contains(value) && !returnedAs.contains(value))
      returnedAs[value] = number;
    else
      copies.push_back(Root::forCopy(flow, cuts, value, number));
  }
  for (Value value : flow.getLiveValues())
    if (cuts.kept.contains(value) && !isInMemory(value))
      place(Root::forKept(flow, cuts, value));
  for (const Root &copy : copies)
    place(copy);
  for (unsigned number = 0; number < results.size(); ++number)
    if (delayed.contains(number))
      writeDelayed(number);
}

Grouping::~Grouping() {
  for (Region &region : regions)
    region.body->dropAllReferences();
}

} // namespace kernelfuse::fusion
