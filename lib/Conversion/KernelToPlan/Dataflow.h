// A program as a graph of elements: which elements of which values each element is made from.
#pragma once

#include "Shapes.h"

#include "mlir/IR/AffineMap.h"

namespace kernelfuse::fusion {

/// One element of a value. The value is a tensor, a scalar of the program, or a scalar in a map's
/// body, which counts as a tensor of the map's shape. So fusion can split inside a body too.
struct Element {
  mlir::Value value;
  /// One for each dimension, in terms of the dimensions of a fused region, and of further ones that
  /// stand for indices which are data. They are 0 where the size is 1.
  mlir::AffineMap indices;
  /// Whether the indices may be out of range, as under padding. The element is then unused.
  bool unchecked = false;

  using Key = std::tuple<mlir::Value, mlir::AffineMap, char>;
  Key getKey() const { return {value, indices, unchecked}; }
};
using Elements = llvm::SmallVector<Element, 4>;

bool isUnit(mlir::AffineExpr size);
/// A scan, a reduction, a compaction or a scatter: an op whose elements cannot be computed one by
/// one.
bool isCollective(mlir::Operation *op);
/// A tensor argument or a dense constant.
bool isGivenInMemory(mlir::Value value);

class Dataflow {
public:
  Dataflow(mlir::func::FuncOp program, Shapes &shapes);

  /// The values that the results need, each after those that it is made from.
  llvm::ArrayRef<mlir::Value> getLiveValues() const { return live; }
  /// Looks through the casts, block arguments and yields that merely rename a value.
  mlir::Value resolve(mlir::Value value) const { return renamed.lookup_or(value, value); }
  Exprs getSizes(mlir::Value value);
  /// Whether the value is computed by arithmetic that differs from element to element.
  static bool isComputed(mlir::Value value);

  /// The element of `value` that broadcasts to `indices`.
  Element at(mlir::Value value, llvm::ArrayRef<mlir::AffineExpr> indices, bool unchecked = false);
  /// Dimension d at index d.
  Exprs getIdentity(size_t rank) const;

  /// A dimension that stands for the value of an integer element.
  mlir::AffineExpr getDataIndex(const Element &element);
  /// That element, if the expression is such a dimension.
  std::optional<Element> findData(mlir::AffineExpr index) const;
  /// Whether the index varies along a dimension of the region, by itself or through data.
  bool dependsOn(mlir::AffineExpr index, unsigned dimension) const;

  /// What the element is made from. For a collective these are its operands, in order, at the
  /// indices of the elements that it combines. A gather's indices come first, and a scatter's base
  /// last.
  Elements getInputs(const Element &element);
  Elements getInputs(mlir::Value value) {
    return getInputs(at(value, getIdentity(getSizes(value).size())));
  }

  /// All that `wanted` needs, each after its inputs, down to and including where `stopsAt`.
  Elements collect(llvm::ArrayRef<Element> wanted,
                   llvm::function_ref<bool(const Element &)> stopsAt);

  /// Between the indices of a reshape's side with more dimensions and its side with fewer.
  Exprs collapse(mlir::Operation *reshape, llvm::ArrayRef<mlir::AffineExpr> indices);
  Exprs expand(mlir::Operation *reshape, llvm::ArrayRef<mlir::AffineExpr> indices);

  Shapes &shapes;

private:
  Elements getViewInputs(mlir::Operation *op, const Element &element);
  void findRenames(mlir::Operation &op);

  mlir::MLIRContext *context;
  llvm::DenseMap<mlir::Value, mlir::Value> renamed;
  Values live;
  llvm::MapVector<Element::Key, Element> data;
};

} // namespace kernelfuse::fusion
