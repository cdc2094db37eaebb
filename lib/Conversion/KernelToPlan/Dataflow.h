// A program as a graph of elements: which elements of which values each element is made from.
#pragma once

#include "Shapes.h"
#include "kernelfuse/Support/Limits.h"

#include "mlir/IR/AffineMap.h"

#include <bitset>

namespace kernelfuse::fusion {

using kernel::Element;
using kernel::Elements;

using Dimensions = std::bitset<maxRank>;

/// How a value's elements come about.
struct Origin {
  bool followsCollective = false;
  /// Along these, the results of a collective that it follows vary.
  Dimensions spanned;
  /// Along these, each of a few indices comes from a value of its own, and none is spanned.
  Dimensions joined;
  /// For one element, since the last collectives. Shared parts count once for each use.
  int64_t ops = 0;
};

/// A tensor argument or a dense constant.
bool isGivenInMemory(mlir::Value value);

/// A scalar in a map's body is an element too, so fusion can split inside a body.
class Dataflow final : public kernel::Indexing {
public:
  Dataflow(mlir::func::FuncOp program, Shapes &shapes);

  /// The values that the results need, each after those that it is made from.
  llvm::ArrayRef<mlir::Value> getLiveValues() const { return live; }
  /// Looks through the casts, block arguments and yields that merely rename a value.
  mlir::Value resolve(mlir::Value value) const { return renamed.lookup_or(value, value); }
  Exprs getSizes(mlir::Value value);
  /// Whether the value is computed by arithmetic that differs from element to element.
  static bool isComputed(mlir::Value value);

  Origin getOrigin(mlir::Value value) const { return origins.lookup(value); }
  /// Whether the value is a selection that leaves out elements along a spanned dimension.
  bool thinsCollective(mlir::Value value);
  /// Whether the op is a reduction of a few terms that are joined, or that is scanned next. Each
  /// element is then computed where it is needed, with the terms in registers.
  bool isShortReduction(mlir::Operation *op) const { return shortReductions.contains(op); }
  /// Whether an op makes the value, at which threads must synchronize.
  bool isCollective(mlir::Value value) const {
    return llvm::isa_and_present<kernel::CollectiveOpInterface, kernel::RecurOp>(
               value.getDefiningOp()) &&
           !isShortReduction(value.getDefiningOp());
  }

  /// What the collective that makes `value` works on, at these indices of its domain.
  Element inDomain(mlir::Value value, llvm::ArrayRef<mlir::AffineExpr> indices,
                   bool unchecked = false) const;
  Element at(mlir::Value value, llvm::ArrayRef<mlir::AffineExpr> indices,
             bool unchecked = false) override;
  /// Dimension d at index d.
  Exprs getIdentity(size_t rank) const;

  mlir::AffineExpr getDataIndex(const Element &element) override;
  /// The element that the expression stands for, if it is such a dimension.
  std::optional<Element> findData(mlir::AffineExpr index) const;
  /// Whether the index varies along a dimension of the region, by itself or through data.
  bool dependsOn(mlir::AffineExpr index, unsigned dimension) const;

  /// Whether the element is found by an index that is data.
  bool isIndexedByData(const Element &element) const;

  /// What the element is made from. That leads through a recurrence's output into its step, where
  /// dimension 0 numbers the steps.
  Elements getInputs(const Element &element);
  /// For a reduction, only the first term. For a recurrence, all that it reads.
  Elements getInputs(mlir::Value value);

  /// All that `wanted` needs, each after its inputs, down to and including where `stopsAt`.
  Elements collect(llvm::ArrayRef<Element> wanted,
                   llvm::function_ref<bool(const Element &)> stopsAt);

  /// Of the op that makes the value.
  kernel::Placement getPlacement(mlir::Value value);

  Shapes &shapes;

private:
  void findRenames(mlir::Operation &op);
  Elements getSources(const Element &element);
  Elements crossStep(kernel::RecurOp recur, const Element &element);

  // Origins.cpp
  void findOrigins();
  /// In terms of the dimensions that index the element, which have these sizes.
  Origin getOrigin(const Element &element, llvm::ArrayRef<mlir::AffineExpr> sizes);

  mlir::MLIRContext *context;
  llvm::DenseMap<mlir::Value, mlir::Value> renamed;
  Values live;
  llvm::DenseMap<mlir::Value, Origin> origins;
  llvm::DenseSet<mlir::Operation *> shortReductions;
  llvm::MapVector<Element::Key, Element> data;
};

} // namespace kernelfuse::fusion
