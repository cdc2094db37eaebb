// Finds a loop's dimensions. Where one value takes another at its own index, they share a
// dimension, so that no element moves between threads.

#include "LoopShape.h"

#include "kernelfuse/Dialect/Kernel/IR/Tensors.h"

#include "llvm/ADT/IntEqClasses.h"

using namespace mlir;

namespace kernelfuse::fusion {

namespace {
/// A state or a reduction. Each of its dimensions has a number, from `first`.
struct Resident {
  Values values;
  /// Null for a reduction.
  Value next;
  Exprs sizes;
  unsigned first = 0;
};

class Unifier {
public:
  Unifier(Dataflow &flow, kernel::RecurOp op);
  bool followInputs(const Resident &resident);
  void unite(unsigned one, unsigned other);

  SmallVector<Resident, 0> residents;
  /// By the number of a dimension.
  Exprs sizes;
  llvm::IntEqClasses classes;

private:
  Dataflow &flow;
  kernel::RecurOp op;
  DenseMap<Value, unsigned> firsts;
};
} // namespace

Unifier::Unifier(Dataflow &flow, kernel::RecurOp op) : flow(flow), op(op) {
  Values nexts = kernel::join(op.getNextStates(), op.getNextReplayed());
  for (int64_t rank = maxRank; rank >= 0; --rank)
    for (auto [state, next] : llvm::zip(op.getStep().getArguments(), nexts))
      if (Exprs own = flow.getSizes(state); llvm::count_if(own, std::not_fn(isUnit)) == rank)
        residents.push_back({{state}, next, own});
  for (auto reductions = llvm::to_vector(op.getStep().getOps<kernel::ReduceOp>());
       auto reduce : llvm::reverse(reductions))
    residents.push_back({reduce.getResults(), nullptr, reduce.getDomain(flow.shapes, 0).sizes});
  for (Resident &resident : residents) {
    resident.first = sizes.size();
    sizes.append(resident.sizes);
    for (Value value : resident.values)
      firsts[value] = resident.first;
  }
  classes.grow(sizes.size());
}

/// Unless their sizes differ, or some resident has both.
void Unifier::unite(unsigned one, unsigned other) {
  auto has = [&](const Resident &resident, unsigned number) {
    return llvm::any_of(llvm::seq<unsigned>(resident.sizes.size()), [&](unsigned d) {
      return classes.findLeader(resident.first + d) == classes.findLeader(number);
    });
  };
  if (sizes[one] == sizes[other] && llvm::none_of(residents, [&](const Resident &resident) {
        return has(resident, one) && has(resident, other);
      }))
    classes.join(one, other);
}

bool Unifier::followInputs(const Resident &resident) {
  // Dimension 0 is the steps.
  SmallVector<unsigned> numbers{0};
  Exprs indices(resident.sizes.size(), flow.shapes.getConstant(0));
  for (auto [d, size] : llvm::enumerate(resident.sizes))
    if (!isUnit(size)) {
      indices[d] = getAffineDimExpr(numbers.size(), op.getContext());
      numbers.push_back(resident.first + d);
    }
  if (std::ssize(numbers) > maxRank)
    return false;
  auto stopsAt = [&](const Element &element) {
    return firsts.contains(element.value) ||
           !op.getBody().isAncestor(Value(element.value).getParentRegion());
  };
  for (const Element &element :
       flow.collect(resident.next ? Elements{flow.at(resident.next, indices)}
                                  : flow.getInputs(flow.inDomain(resident.values.front(), indices)),
                    stopsAt))
    for (auto [d, index] : llvm::enumerate(element.getIndices()))
      if (firsts.contains(element.value) && getDimension(index))
        unite(numbers[*getDimension(index)], firsts.at(element.value) + d);
  return true;
}

std::optional<LoopShape> LoopShape::find(Dataflow &flow, kernel::RecurOp op, Exprs &sizes) {
  Unifier unifier(flow, op);
  if (!llvm::all_of(unifier.residents,
                    [&](const Resident &resident) { return unifier.followInputs(resident); }))
    return std::nullopt;
  // What does not meet at all still goes side by side.
  SmallVector<unsigned> leaders;
  for (auto [number, size] : llvm::enumerate(unifier.sizes)) {
    if (isUnit(size))
      continue;
    for (unsigned leader : leaders)
      unifier.unite(leader, number);
    if (unifier.classes.findLeader(number) == number)
      leaders.push_back(number);
    if (std::ssize(leaders) >= maxRank)
      return std::nullopt;
  }

  sizes = {flow.getSizes(op.getInputs().front()).front()};
  for (unsigned leader : leaders)
    sizes.push_back(unifier.sizes[leader]);
  LoopShape shape;
  shape.op = op;
  for (const Resident &resident : unifier.residents) {
    Exprs indices;
    for (auto [d, size] : llvm::enumerate(resident.sizes)) {
      auto *leader = llvm::find(leaders, unifier.classes.findLeader(resident.first + d));
      indices.push_back(isUnit(size)
                            ? flow.shapes.getConstant(0)
                            : getAffineDimExpr(1 + (leader - leaders.begin()), op.getContext()));
    }
    for (Value value : resident.values)
      shape.places[value] = indices;
  }
  return shape;
}

} // namespace kernelfuse::fusion
