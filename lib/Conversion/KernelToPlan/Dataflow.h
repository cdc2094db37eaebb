// A program as a graph of elements: which elements of which values each element is made from.
#pragma once

#include "Shapes.h"

#include "mlir/IR/AffineMap.h"

namespace kernelfuse::fusion {

using kernel::Element;
using kernel::Elements;

inline bool isCollective(mlir::Operation *op) {
  return llvm::isa_and_present<kernel::CollectiveOpInterface>(op);
}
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

  /// What the element is made from.
  Elements getInputs(const Element &element);
  Elements getInputs(mlir::Value value) {
    return getInputs(at(value, getIdentity(getSizes(value).size())));
  }

  /// All that `wanted` needs, each after its inputs, down to and including where `stopsAt`.
  Elements collect(llvm::ArrayRef<Element> wanted,
                   llvm::function_ref<bool(const Element &)> stopsAt);

  /// Of the op that makes the value.
  kernel::Placement getPlacement(mlir::Value value);

  Shapes &shapes;

private:
  void findRenames(mlir::Operation &op);

  mlir::MLIRContext *context;
  llvm::DenseMap<mlir::Value, mlir::Value> renamed;
  Values live;
  llvm::MapVector<Element::Key, Element> data;
};

} // namespace kernelfuse::fusion
