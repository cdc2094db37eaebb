// Foreign ops keep their order, and each piece is called between two of them. A piece stays open
// until one of them needs it. Each op joins the earliest piece that has all its inputs, so pieces
// depend only on earlier ones and no cycle can arise. Then ops that would only make more to store
// move on to their users.

#include "Pieces.h"

#include "kernelfuse/Dialect/Kernel/IR/Tensors.h"
#include "kernelfuse/IR/UsedValues.h"
#include "kernelfuse/Support/Limits.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace kernelfuse::partition {
namespace {

struct Node {
  Operation *op;
  const Verdict *verdict;
  bool wasUsed;
  /// The values of the block that it uses, also through copied ops, and the node of each.
  SmallVector<Value, 2> inputs;
  SmallVector<size_t, 2> sources;
  /// For a member, its piece. For a foreign op, the first piece that comes after it.
  size_t piece = 0;

  bool isMember() const { return verdict->role >= Role::Passive; }
};

struct Piece {
  /// The node before which it is called.
  size_t place = 0;
  int64_t operations = 0;
  bool asserts = false;
  SmallVector<Operation *> ops;
  bool hasWork = false;
};

class Cutter {
public:
  Cutter(Block &block, Support &support) : block(block), support(support) {}
  void join();
  void sink();
  void outline(func::FuncOp function);

  std::vector<Node> nodes;

private:
  void close(size_t place);
  Operation *outline(const Piece &piece, func::FuncOp function);

  Block &block;
  Support &support;
  /// The last one is open.
  std::vector<Piece> pieces{1};
  /// The values of members that something outside their piece uses, and the calls' results for
  /// them.
  DenseSet<Value> handedOn;
  SmallVector<std::pair<Value, Value>> replacements;
};
} // namespace

/// The values of a program's scalar results reach later ops through the host.
static bool givesScalars(Operation *op) {
  return !llvm::all_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
}

void Cutter::close(size_t place) {
  pieces.back().place = place;
  pieces.emplace_back();
}

void Cutter::join() {
  DenseMap<Operation *, size_t> numbers;
  // No op moves above an assertion, and no assertion above any effect.
  size_t afterAssertions = 0, afterEffects = 0;
  for (Operation &op : block) {
    size_t number = nodes.size();
    Node &node = nodes.emplace_back(Node{&op, &support.judge(&op), !op.use_empty()});
    numbers[&op] = number;
    if (node.verdict->role == Role::Copied)
      continue;
    SetVector<Operation *> copies;
    SetVector<Value> inputs;
    support.collect(&op, copies, inputs);
    // Later blocks get their values through the terminator.
    if (&op == &block.back())
      for (Operation &earlier : block)
        if (earlier.isUsedOutsideOfBlock(&block) && !block.getParent()->hasOneBlock())
          support.isCopied(earlier.getResult(0)) ? support.collect(&earlier, copies, inputs)
                                                 : inputs.insert_range(earlier.getResults());
    for (Value input : inputs)
      if (auto found = numbers.find(input.getDefiningOp()); found != numbers.end()) {
        node.inputs.push_back(input);
        node.sources.push_back(found->second);
      }
    if (!node.isMember()) {
      bool hasEffects = !isMemoryEffectFree(&op);
      if ((hasEffects && pieces.back().asserts) || llvm::any_of(node.sources, [&](size_t source) {
            return nodes[source].isMember() && nodes[source].piece + 1 == pieces.size();
          }))
        close(number);
      node.piece = pieces.size() - 1;
      afterEffects = hasEffects ? node.piece : afterEffects;
      afterAssertions = op.getName().stripDialect() == "assert" ? node.piece : afterAssertions;
      continue;
    }
    node.piece = std::max(afterAssertions, node.verdict->asserts ? afterEffects : 0);
    for (size_t source : node.sources)
      node.piece = std::max(node.piece, nodes[source].piece + (nodes[source].isMember() &&
                                                               givesScalars(nodes[source].op)));
    auto isFull = [&](size_t piece) {
      return piece < pieces.size() && pieces[piece].operations > maxOperations / 2;
    };
    while (isFull(node.piece))
      ++node.piece;
    if (node.piece == pieces.size())
      close(number);
    pieces[node.piece].operations += node.verdict->operations;
    pieces[node.piece].asserts |= node.verdict->asserts;
    afterAssertions = node.verdict->asserts ? node.piece : afterAssertions;
  }
  pieces.back().place = nodes.size() - 1;
}

static double countBytes(Operation *op) {
  double bytes = 0;
  for (Value result : op->getResults())
    bytes += kernel::estimateBytes(result);
  return bytes;
}

void Cutter::sink() {
  // For each member, the last piece that comes soon enough for all its users.
  std::vector<size_t> latest(nodes.size(), SIZE_MAX);
  for (size_t number = nodes.size(); number-- > 0;) {
    Node &node = nodes[number];
    if (node.isMember() && !node.verdict->asserts && !givesScalars(node.op) &&
        latest[number] != SIZE_MAX) {
      double read = 0;
      for (size_t source : node.sources)
        read += nodes[source].isMember() && nodes[source].piece == node.piece
                    ? countBytes(nodes[source].op)
                    : 0;
      if (read <= countBytes(node.op) &&
          pieces[latest[number]].operations + node.verdict->operations < maxOperations) {
        node.piece = latest[number];
        pieces[node.piece].operations += node.verdict->operations;
      }
    }
    for (size_t source : node.sources)
      if (nodes[source].isMember())
        latest[source] = std::min(latest[source], node.piece - !node.isMember());
  }
  for (const Node &node : nodes)
    if (node.isMember()) {
      pieces[node.piece].ops.push_back(node.op);
      pieces[node.piece].hasWork |=
          node.verdict->role == Role::Work && (node.verdict->asserts || !node.op->use_empty());
    }
}

/// Makes the function, with the ops in it, and gives the call that takes their place.
Operation *Cutter::outline(const Piece &piece, func::FuncOp function) {
  DenseSet<Operation *> members(llvm::from_range, piece.ops);
  SetVector<Operation *> ops;
  SetVector<Value> inputs;
  for (Operation *op : piece.ops) {
    support.collect(op, ops, inputs);
    ops.insert(op);
  }
  inputs.remove_if([&](Value input) { return members.contains(input.getDefiningOp()); });
  Values results;
  for (Operation *op : piece.ops)
    llvm::copy_if(op->getResults(), std::back_inserter(results),
                  [&](Value result) { return handedOn.contains(result); });

  OpBuilder builder(function);
  Location loc = builder.getFusedLoc({piece.ops.front()->getLoc(), piece.ops.back()->getLoc()});
  auto program =
      func::FuncOp::create(builder, loc, support.nameProgram(function),
                           builder.getFunctionType(ValueRange(inputs.getArrayRef()).getTypes(),
                                                   ValueRange(results).getTypes()));
  program.setPrivate();
  program->setAttr(kernel::programAttrName, builder.getUnitAttr());
  support.symbols.insert(program);
  builder.setInsertionPointToEnd(program.addEntryBlock());
  IRMapping mapping;
  mapping.map(inputs, program.getArguments());
  for (Operation *op : ops)
    builder.clone(*op, mapping);
  func::ReturnOp::create(builder, loc, llvm::map_to_vector(results, [&](Value result) {
                           return mapping.lookup(result);
                         }));

  builder.setInsertionPoint(piece.ops.front());
  auto call = func::CallOp::create(builder, loc, program, inputs.getArrayRef());
  for (auto [result, made] : llvm::zip_equal(results, call.getResults()))
    replacements.emplace_back(result, made);
  return call;
}

void Cutter::outline(func::FuncOp function) {
  auto isOutlined = [&](const Node &node) { return node.isMember() && pieces[node.piece].hasWork; };
  for (const Node &node : nodes)
    for (auto [input, source] : llvm::zip_equal(node.inputs, node.sources))
      if (!node.isMember() || node.piece != nodes[source].piece)
        handedOn.insert(input);
  SmallVector<Operation *> calls(pieces.size());
  for (auto [piece, call] : llvm::zip_equal(pieces, calls))
    call = piece.hasWork ? outline(piece, function) : nullptr;
  for (auto [result, made] : replacements)
    result.replaceAllUsesWith(made);

  // All that stays is put in order again. A copied op comes when it is due and has its operands, or
  // as soon as something needs it.
  DenseSet<Operation *> pending;
  for (const Node &node : nodes)
    if (node.verdict->role == Role::Copied)
      pending.insert(node.op);
  DenseSet<Operation *> placed;
  std::function<void(Operation *)> place = [&](Operation *op) {
    for (Value used : getUsedValues(op))
      if (pending.erase(used.getDefiningOp()))
        place(used.getDefiningOp());
    op->moveBefore(&block, block.end());
    placed.insert(op);
  };
  auto isReady = [&](Value operand) {
    return operand.getParentBlock() != &block || isa<BlockArgument>(operand) ||
           placed.contains(operand.getDefiningOp());
  };
  auto placeIfReady = [&](const Node &node) {
    if (pending.contains(node.op) && llvm::all_of(node.op->getOperands(), isReady) &&
        pending.erase(node.op))
      place(node.op);
  };
  size_t next = 0;
  for (auto [number, node] : llvm::enumerate(nodes)) {
    for (; next < pieces.size() && pieces[next].place == number; ++next)
      llvm::for_each(calls[next] ? ArrayRef(calls[next]) : ArrayRef<Operation *>(pieces[next].ops),
                     place);
    if (number + 1 == nodes.size())
      llvm::for_each(nodes, placeIfReady);
    node.verdict->role == Role::Foreign ? place(node.op) : placeIfReady(node);
  }
  for (const Node &node : llvm::reverse(nodes))
    if (isOutlined(node) || pending.contains(node.op) ||
        (node.verdict->role == Role::Copied && node.wasUsed && node.op->use_empty()))
      support.erase(node.op);
}

SmallVector<Operation *> outlineBlock(Block &block, func::FuncOp function, Support &support) {
  Cutter cutter(block, support);
  cutter.join();
  cutter.sink();
  SmallVector<Operation *> foreign;
  for (const Node &node : cutter.nodes)
    if (node.verdict->role == Role::Foreign)
      foreign.push_back(node.op);
  cutter.outline(function);
  return foreign;
}

} // namespace kernelfuse::partition
