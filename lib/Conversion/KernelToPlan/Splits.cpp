// Where to split work that is too much for one region, so that few bytes are moved twice.

#include "Splits.h"

#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/IntEqClasses.h"

#include <map>

using namespace mlir;

namespace kernelfuse::fusion {

/// No part has less than this share of a full region's work, so splitting takes linear time.
static constexpr int64_t leastShare = 4;

Capacity::Capacity(const RegionLimits &limits, ArrayRef<AffineExpr> sizes)
    : views(limits.views), ops(limits.ops) {
  constexpr int64_t unrolling = 16;
  if (llvm::all_of(sizes, isUnit)) {
    views *= unrolling;
    ops *= unrolling;
  }
}

void orderByRelation(Dataflow &flow, const Preludes &preludes, MutableArrayRef<Root> roots) {
  DenseMap<Value, unsigned> numbers;
  llvm::IntEqClasses classes;
  auto getNumber = [&](Value value) {
    classes.grow(numbers.size() + 1);
    return numbers.try_emplace(value, numbers.size()).first->second;
  };
  // A class is led by its lowest number, which is then that of its first root.
  for (const Root &root : roots)
    getNumber(root.value);
  for (Value value : flow.getLiveValues())
    for (const Element &input : flow.getInputs(value))
      if (isa<TensorType>(input.value.getType()) || !flow.getInputs(input).empty())
        classes.join(getNumber(value), getNumber(input.value));
  classes.compress();
  std::map<std::pair<unsigned, unsigned>, std::vector<Root>> related;
  for (Root &root : roots)
    related[{classes[numbers.at(root.value)], preludes.stages.lookup(root.value)}].push_back(
        std::move(root));
  Root *next = roots.begin();
  for (std::vector<Root> &part : llvm::make_second_range(related))
    next = std::ranges::move(part, next).out;
}

DenseMap<Value, size_t> findLastReaders(Dataflow &flow, ArrayRef<Root> roots) {
  DenseMap<Value, size_t> last, own;
  for (auto [position, root] : llvm::enumerate(roots))
    (root.copyTo ? last : own)[root.value] = position;
  for (Value value : llvm::reverse(flow.getLiveValues())) {
    size_t reader = own.lookup_or(value, last.lookup(value));
    for (const Element &input : flow.getInputs(value))
      last[input.value] = std::max(last.lookup(input.value), reader);
  }
  return last;
}

size_t chooseBoundary(ArrayRef<Boundary> boundaries) {
  const Boundary &full = boundaries.back();
  Boundary toBeat{4 * full.work, 3 * full.bytes};
  size_t best = boundaries.size() - 1;
  for (size_t i : llvm::reverse(llvm::seq(best)))
    if (boundaries[i].work * leastShare >= full.work &&
        boundaries[i].bytes * toBeat.work < toBeat.bytes * boundaries[i].work) {
      best = i;
      toBeat = boundaries[i];
    }
  return best;
}

int64_t getMovedBytes(Value value, AffineMap indices, ArrayRef<AffineExpr> sizes) {
  for (auto [d, size] : llvm::enumerate(sizes))
    if (!isUnit(size) && !indices.isFunctionOfDim(d))
      return 0;
  return getByteSize(getElementTypeOrSelf(value));
}

namespace {
/// Goes through one root's elements. Where one needs too much, its neediest input is kept, or a
/// narrower place on the way to that.
class Cutter {
public:
  Cutter(Dataflow &flow, ArrayRef<Element> elements, ArrayRef<AffineExpr> sizes,
         function_ref<bool(Value)> isInMemory);
  /// Gives the positions to keep, in order.
  SmallVector<size_t> run(Capacity capacity);

private:
  struct Node {
    SmallVector<size_t, 2> inputs;
    size_t uses = 0, firstUser = 0;
    int64_t bytes = 0;
    bool isLeaf = false;
    /// The leaves that it needs, sorted, and the ops that no earlier element has claimed.
    std::shared_ptr<const std::vector<size_t>> views;
    int64_t ops = 0;
  };
  /// All that a node needs, and for each part of that, its uses by the rest.
  struct Cone {
    llvm::MapVector<size_t, size_t> usesInside;
    int64_t crossingBytes = 0;
  };

  void measure(size_t position);
  int64_t weigh(size_t position) const {
    return byViews ? std::ssize(*nodes[position].views) : nodes[position].ops;
  }
  size_t getNeediestInput(size_t position) const {
    return *std::ranges::max_element(nodes[position].inputs, {},
                                     [&](size_t input) { return weigh(input); });
  }
  bool isWorthKeeping(size_t position) const;
  int64_t getCrossingBytes(size_t position) const;
  void grow(Cone &cone, size_t top) const;
  void cutBelow(size_t top);

  std::vector<Node> nodes;
  SmallVector<size_t> cuts;
  /// Whether it is views that are too many, rather than ops.
  bool byViews = true;
};
} // namespace

Cutter::Cutter(Dataflow &flow, ArrayRef<Element> elements, ArrayRef<AffineExpr> sizes,
               function_ref<bool(Value)> isInMemory)
    : nodes(elements.size()) {
  DenseMap<Element::Key, size_t> positions;
  for (auto [position, element, node] : llvm::enumerate(elements, nodes)) {
    positions[element.getKey()] = position;
    node.bytes = getMovedBytes(element.value, element.indices, sizes);
    node.isLeaf = isInMemory(element.value) || flow.shapes.getScalar(element.value);
    if (node.isLeaf)
      continue;
    llvm::SmallSetVector<size_t, 4> inputs;
    for (const Element &input : flow.getInputs(element))
      inputs.insert(positions.at(input.getKey()));
    node.inputs.assign(inputs.begin(), inputs.end());
    for (size_t input : inputs)
      if (nodes[input].uses++ == 0)
        nodes[input].firstUser = position;
  }
}

void Cutter::measure(size_t position) {
  Node &node = nodes[position];
  node.views = std::make_shared<std::vector<size_t>>(node.isLeaf, position);
  node.ops = !node.isLeaf;
  for (size_t number : node.inputs) {
    const Node &input = nodes[number];
    node.ops += input.firstUser == position ? input.ops : 0;
    if (std::ranges::includes(*input.views, *node.views)) {
      node.views = input.views;
    } else if (!std::ranges::includes(*node.views, *input.views)) {
      auto both = std::make_shared<std::vector<size_t>>();
      std::ranges::set_union(*node.views, *input.views, std::back_inserter(*both));
      node.views = std::move(both);
    }
  }
}

/// Whether later parts should load the node, rather than compute it again.
bool Cutter::isWorthKeeping(size_t position) const {
  constexpr int64_t cheapOps = 8;
  return nodes[position].views->size() > 1 || nodes[position].ops > cheapOps;
}

/// What it costs to use the node on both sides of a cut: a store and a load, or a second load.
int64_t Cutter::getCrossingBytes(size_t position) const {
  const Node &node = nodes[position];
  if (isWorthKeeping(position))
    return 2 * node.bytes;
  return node.views->empty() ? 0 : nodes[node.views->front()].bytes;
}

void Cutter::grow(Cone &cone, size_t top) const {
  size_t next = cone.usesInside.size();
  cone.usesInside.insert({top, 0});
  for (; next < cone.usesInside.size(); ++next) {
    size_t position = cone.usesInside.begin()[static_cast<ptrdiff_t>(next)].first;
    cone.crossingBytes += getCrossingBytes(position);
    for (size_t input : nodes[position].inputs)
      if (++cone.usesInside[input] == nodes[input].uses)
        cone.crossingBytes -= getCrossingBytes(input);
  }
}

void Cutter::cutBelow(size_t top) {
  SmallVector<size_t> path{top};
  while (!nodes[path.back()].inputs.empty()) {
    size_t input = getNeediestInput(path.back());
    if (weigh(input) <= 1 || weigh(input) * leastShare < weigh(top))
      break;
    path.push_back(input);
  }
  std::ranges::reverse(path);
  Cone whole, part;
  SmallVector<Boundary> boundaries;
  for (size_t position : path) {
    grow(whole, position);
    boundaries.push_back(
        {weigh(position),
         whole.crossingBytes + (isWorthKeeping(position) ? 0 : 2 * nodes[position].bytes)});
  }

  size_t chosen = path[chooseBoundary(boundaries)];
  grow(part, chosen);
  for (auto [position, uses] : part.usesInside)
    if (position == chosen || (uses < nodes[position].uses && isWorthKeeping(position))) {
      nodes[position].isLeaf = true;
      nodes[position].inputs.clear();
      cuts.push_back(position);
    }
  auto changed = llvm::to_vector(llvm::make_first_range(whole.usesInside));
  llvm::sort(changed);
  for (size_t position : changed)
    measure(position);
}

SmallVector<size_t> Cutter::run(Capacity capacity) {
  for (auto [position, node] : llvm::enumerate(nodes)) {
    // Cut until the rest fits, or only single views are left.
    for (measure(position); !node.inputs.empty(); measure(position)) {
      byViews = std::ssize(*node.views) > capacity.views;
      if (!byViews && node.ops <= capacity.ops / 2)
        break;
      size_t neediest = getNeediestInput(position);
      if (weigh(neediest) <= 1)
        break;
      cutBelow(neediest);
    }
  }
  llvm::sort(cuts);
  return cuts;
}

Values chooseCutsToFit(Dataflow &flow, ArrayRef<Element> elements, ArrayRef<AffineExpr> sizes,
                       Capacity capacity, function_ref<bool(Value)> isInMemory) {
  return llvm::map_to_vector(Cutter(flow, elements, sizes, isInMemory).run(capacity),
                             [&](size_t position) { return elements[position].value; });
}

} // namespace kernelfuse::fusion
