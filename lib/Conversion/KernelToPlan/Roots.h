// The things that fusion places in regions. All else is computed wherever it is needed.
#pragma once

#include "Cuts.h"
#include "Region.h"

namespace kernelfuse::fusion {

/// A collective, or an elementwise value that is kept or returned.
struct Root {
  /// The value that is made, or one result of the collective.
  mlir::Value value;
  kernel::CollectiveOpInterface collective;
  /// The operands of views at the end of `value`, innermost first. The views are applied to the
  /// indices of the store, and the region computes their source.
  llvm::SmallVector<mlir::OpOperand *> views;
  mlir::Value source;
  /// The shape that the region runs over, and the axes that it needs.
  Exprs sizes;
  llvm::SmallVector<int64_t> axes;
  /// If it is only a copy to one of the program's results, that result.
  std::optional<unsigned> copyTo;
  /// Whether it is only the initial value of the collective that makes `value`.
  bool isBase = false;
  /// Dimensions of `source` along which it takes one component, each with its index.
  llvm::SmallVector<std::pair<size_t, int64_t>, 2> components;
  /// For a reduction that a loop has begun: the partial totals, which stand in for its operands.
  llvm::SmallVector<const Buffer *, 1> parts;

  static Root forKept(Dataflow &flow, mlir::Value value);
  static Root forBase(Dataflow &flow, mlir::Value value);
  /// One, or for a value that is joined of components, one for each.
  static llvm::SmallVector<Root, 1> forCopy(Dataflow &flow, const Cuts &cuts, mlir::Value value,
                                            unsigned result);

  /// Whether it is a collective that stores over an initial value.
  bool hasBase() const {
    return collective && kernel::CollectiveOpInterface(collective).getInitialValue();
  }

  /// What the root needs at these indices of `sizes`.
  Elements getInputs(Dataflow &flow, llvm::ArrayRef<mlir::AffineExpr> indices,
                     bool unchecked = false) const;
  Destination getDestination(Dataflow &flow, llvm::ArrayRef<mlir::AffineExpr> indices) const;
};

/// How a root lies in a region: its indices there, and the axes that it needs there.
struct Embedding {
  Exprs indices;
  llvm::SmallVector<int64_t> axes;
  /// Whether the root starts a few elements into each line.
  bool isLate = false;
};

/// Gives an empty region the root's shape.
Embedding embedInNew(const Root &root, Region &region, mlir::MLIRContext *context);

/// Matches the root's dimensions with the region's, first by the values in `leaves` that both use,
/// and then by size. Where they do not match, `reason` says why. A root that `follows` the
/// region, whose values it needs, may be a little shorter than its lines.
std::optional<Embedding> embed(const Root &root, llvm::ArrayRef<Element> leaves,
                               const Region &region, bool follows, mlir::MLIRContext *context,
                               std::string &reason);

} // namespace kernelfuse::fusion
