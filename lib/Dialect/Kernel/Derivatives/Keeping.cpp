// Splits a gradient into a forward and a backward program.
//
// The backward one can have a value of the forward one in two ways: from memory, or by computing it
// again. The cheapest choice is a minimum cut of the graph of values, in which each costs the bytes
// that keeping it would move.

#include "kernelfuse/Dialect/Kernel/IR/Tensors.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Derivatives.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/IR/PostOrder.h"
#include "kernelfuse/IR/UsedValues.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/boykov_kolmogorov_max_flow.hpp>

using namespace mlir;

namespace kernelfuse::kernel {

/// A block holds a line of so many elements, so that scanning it again moves no bytes.
static constexpr int64_t longestHeldLine = 2048;

static Values getReadValues(Operation *op) {
  SetVector<Value> read;
  for (OpOperand &use : op->getOpOperands())
    if (readsElements(use))
      read.insert(use.get());
  getUsedValuesDefinedAbove(op->getRegions(), read);
  return read.takeVector();
}

/// One result of a map may need only some of its operands.
static Values getReadValues(Value value) {
  auto map = value.getDefiningOp<MapOp>();
  if (!map || map.getNumResults() == 1)
    return getReadValues(value.getDefiningOp());
  Block &body = map.getBody().front();
  SetVector<Value> needed;
  needed.insert(body.back().getOperand(cast<OpResult>(value).getResultNumber()));
  Values read;
  for (size_t next = 0; next < needed.size(); ++next) {
    Value own = needed[next];
    if (own.getParentBlock() != &body)
      read.push_back(own);
    else if (auto argument = dyn_cast<BlockArgument>(own))
      read.push_back(map.getInputs()[argument.getArgNumber()]);
    else
      needed.insert_range(getUsedValues(own.getDefiningOp()));
  }
  return read;
}

static bool isFreeToRepeat(Operation *op) {
  if (auto scan = dyn_cast<ScanOp>(op)) {
    ArrayRef<int64_t> shape = getShape(scan.getResult(0).getType());
    return scan.getAxis() + 1 == shape.size() && ShapedType::isStatic(shape.back()) &&
           shape.back() <= longestHeldLine;
  }
  return !isa<CollectiveOpInterface, RecurOp>(op);
}

namespace {
/// Each value is an edge, from the node at which it is made to the one at which it is used.
class ValueGraph {
public:
  static constexpr size_t source = 0, sink = 1;
  static constexpr double unlimited = 1e30;

  void connect(size_t from, size_t to, double capacity = unlimited) {
    auto forth = boost::add_edge(from, to, {capacity}, graph).first,
         back = boost::add_edge(to, from, {0}, graph).first;
    graph[forth].reverse = back;
    graph[back].reverse = forth;
  }
  size_t getMade(Value value) {
    return nodes.try_emplace(value, 2 * nodes.size() + 2).first->second;
  }
  size_t getUsed(Value value) { return getMade(value) + 1; }

  /// Of the cheapest cuts, the one nearest to the sink, which computes the least again.
  SetVector<Value> cut() {
    size_t count = 2 * nodes.size() + 2;
    while (boost::num_vertices(graph) < count)
      boost::add_vertex(graph);
    std::vector<boost::default_color_type> trees(count);
    boost::boykov_kolmogorov_max_flow(graph, boost::get(&Edge::capacity, graph),
                                      boost::get(&Edge::residual, graph),
                                      boost::get(&Edge::reverse, graph), trees.data(),
                                      boost::get(boost::vertex_index, graph), source, sink);
    SetVector<Value> crossing;
    for (auto [value, made] : nodes)
      if (trees[made] != trees[sink] && trees[made + 1] == trees[sink])
        crossing.insert(value);
    return crossing;
  }

private:
  using Traits = boost::adjacency_list_traits<boost::vecS, boost::vecS, boost::directedS>;
  struct Edge {
    double capacity = 0, residual = 0;
    Traits::edge_descriptor reverse;
  };
  boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS, boost::no_property, Edge> graph;
  llvm::MapVector<Value, size_t> nodes;
};
} // namespace

/// The bytes that are read, and those that are written for the backward pass alone.
static double getKeepingCost(Value value, ValueRange results) {
  if (!isa<TensorType>(value.getType()))
    return isa<BlockArgument>(value) ? 1 : ValueGraph::unlimited;
  double bytes = estimateBytes(value);
  return isa<BlockArgument>(value) || llvm::is_contained(results, value) ? bytes : 2 * bytes;
}

/// `primal` has the values of the forward pass. The rest of the block is the backward pass.
static SetVector<Value> chooseKept(Block &block, const DenseSet<Value> &primal,
                                   ValueRange results) {
  ValueGraph graph;
  SetVector<Value> needed;
  for (Operation &op : block)
    if (op.getNumResults() > 0 ? !primal.contains(op.getResult(0)) : &op == &block.back())
      for (Value value : getReadValues(&op))
        if (primal.contains(value) && needed.insert(value))
          graph.connect(graph.getUsed(value), ValueGraph::sink);
  for (size_t next = 0; next < needed.size(); ++next) {
    Value value = needed[next];
    graph.connect(graph.getMade(value), graph.getUsed(value), getKeepingCost(value, results));
    Operation *op = value.getDefiningOp();
    if (!op || !isFreeToRepeat(op)) {
      graph.connect(ValueGraph::source, graph.getMade(value));
      continue;
    }
    for (Value read : getReadValues(value)) {
      needed.insert(read);
      graph.connect(graph.getUsed(read), graph.getMade(value));
    }
  }
  return graph.cut();
}

func::FuncOp splitGradient(func::FuncOp gradient, const DenseSet<Value> &primal, ValueRange results,
                           unsigned argumentCount) {
  Block &block = gradient.front();
  SetVector<Value> kept = chooseKept(block, primal, results);
  Values handed(results);
  for (Value value : kept)
    if (!isa<BlockArgument>(value) && !llvm::is_contained(results, value))
      handed.push_back(value);

  auto forward =
      func::FuncOp::create(gradient.getLoc(), gradient.getName(),
                           FunctionType::get(gradient.getContext(),
                                             gradient.getArgumentTypes().take_front(argumentCount),
                                             ValueRange(handed).getTypes()));
  OpBuilder builder = OpBuilder::atBlockEnd(forward.addEntryBlock());
  IRMapping mapping;
  mapping.map(block.getArguments().take_front(argumentCount), forward.getArguments());
  for (Operation &op : block.without_terminator())
    if (primal.contains(op.getNumResults() > 0 ? op.getResult(0) : op.getOperand(0)))
      builder.clone(op, mapping);
  func::ReturnOp::create(builder, gradient.getLoc(), llvm::map_to_vector(handed, [&](Value value) {
                           return mapping.lookup(value);
                         }));

  for (Operation &op : llvm::make_early_inc_range(block))
    if (getAsserted(&op))
      eraseAssertion(&op);
  // The forward ops stay in the backward program for their sizes.
  Emitter e(gradient.getLoc(), &block);
  for (auto [number, value] : llvm::enumerate(handed)) {
    Value argument = block.insertArgument(argumentCount + number, value.getType(), value.getLoc());
    if (!isa<OpResult>(value) || !kept.remove(value))
      continue;
    e.setInsertionPointAfterValue(value);
    e.setLoc(value.getLoc());
    Value checked = Tensors(e).conform(argument, value);
    value.replaceUsesWithIf(checked, readsElements);
  }
  gradient.setType(e.getFunctionType(block.getArgumentTypes(), gradient.getResultTypes()));

  DenseSet<Value> read;
  SmallVector<Location> recomputed;
  auto enter = [&](Value value, SmallVectorImpl<Value> &next) {
    if (!read.insert(value).second || !value.getDefiningOp())
      return false;
    next.append(getReadValues(value));
    if (primal.contains(value) && isa<MapOp, ScanOp, GatherOp>(value.getDefiningOp()))
      recomputed.push_back(value.getLoc());
    return true;
  };
  visitPostOrder<Value>(Values(block.back().getOperands()), enter, [](Value) {});
  if (!recomputed.empty())
    gradient->setAttr(recomputesAttrName, LocationAttr(e.getFusedLoc(recomputed)));
  for (BlockArgument argument : block.getArguments())
    if (isa<TensorType>(argument.getType()) && !read.contains(argument))
      gradient.setArgAttr(argument.getArgNumber(), unreadAttrName, e.getUnitAttr());
  auto isStatic = [](Type type) { return ShapedType::isStaticShape(getShape(type)); };
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (op.getNumResults() > 0 && op.use_empty() && llvm::all_of(op.getResultTypes(), isStatic) &&
        llvm::all_of(op.getOperandTypes(), isStatic))
      op.erase();
  return forward;
}

} // namespace kernelfuse::kernel
