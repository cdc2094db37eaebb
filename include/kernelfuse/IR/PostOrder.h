// Visits a graph from its leaves up, without recursion, as chains of ops can be very long.
#pragma once

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"

namespace kernelfuse {

/// Appends the nodes in order, but those that are `late` after all the others.
template <typename Nodes, typename Node, typename Late>
void appendInTurn(llvm::SmallVectorImpl<Node> &list, const Nodes &nodes, Late late) {
  llvm::copy_if(nodes, std::back_inserter(list), std::not_fn(late));
  llvm::copy_if(nodes, std::back_inserter(list), late);
}

/// `enter` gives false for a node that it has met before. For any other, it adds the node's inputs
/// to a list, in the order in which to visit them. `leave` gets the node after all of those.
template <typename Node, typename Enter, typename Leave>
void visitPostOrder(llvm::ArrayRef<Node> roots, Enter enter, Leave leave) {
  llvm::SmallVector<std::pair<Node, bool>> stack;
  auto push = [&](llvm::ArrayRef<Node> nodes) {
    for (const Node &node : llvm::reverse(nodes))
      stack.emplace_back(node, false);
  };
  for (push(roots); !stack.empty();) {
    auto [node, isReady] = stack.pop_back_val();
    if (isReady) {
      leave(node);
    } else if (llvm::SmallVector<Node, 4> inputs; enter(node, inputs)) {
      stack.emplace_back(node, true);
      push(inputs);
    }
  }
}

/// Moves each of the nodes that `mayMove` down to its first user among them, depth first, so that
/// few values are alive at once. The other nodes stay where they are.
template <typename Node, typename MayMove, typename GetSources, typename MoveBefore>
void sinkToUses(llvm::ArrayRef<Node> nodes, MayMove mayMove, GetSources getSources,
                MoveBefore moveBefore) {
  llvm::DenseSet<Node> used, unplaced;
  for (Node node : nodes)
    used.insert_range(getSources(node));
  llvm::SmallVector<Node> roots;
  for (Node node : nodes) {
    if (mayMove(node) && used.contains(node))
      unplaced.insert(node);
    else
      roots.push_back(node);
  }
  for (Node root : roots) {
    auto enter = [&](Node node, llvm::SmallVectorImpl<Node> &sources) {
      if (node != root && !unplaced.erase(node))
        return false;
      llvm::append_range(sources, getSources(node));
      return true;
    };
    visitPostOrder<Node>(root, enter, [&](Node node) {
      if (node != root)
        moveBefore(node, root);
    });
  }
}

} // namespace kernelfuse
