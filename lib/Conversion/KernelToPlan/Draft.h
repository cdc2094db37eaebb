// Emits the scalar program of a fused region, element by element.
#pragma once

#include "Region.h"

namespace kernelfuse::fusion {

/// Code that may be added to a region. It changes nothing there until it is committed.
class Draft {
public:
  Draft(Region &region, Dataflow &flow, Emitter &host, mlir::Location loc);
  ~Draft();
  Draft(const Draft &) = delete;
  Draft &operator=(const Draft &) = delete;

  /// Null unless the region or the draft has the element.
  mlir::Value find(const Element &element) const;
  void define(const Element &element, mlir::Value value);
  /// Emits an element from its inputs, which must be there.
  void compute(const Element &element);
  void load(const Element &element, const Buffer &buffer);
  void store(mlir::Value value, const Buffer &buffer, const Destination &destination);

  /// Emits a scan or reduction of `operands`, and gives its results.
  Values combine(mlir::Operation *op, mlir::FlatSymbolRefAttr combiner, mlir::ValueRange operands);
  /// Stores one element of a compaction. `operands` are the element, its mask, and perhaps a fill.
  void compact(mlir::ValueRange operands, mlir::FlatSymbolRefAttr add, const Buffer &buffer,
               llvm::ArrayRef<mlir::AffineExpr> indices);

  /// The region's footprint with the draft in it.
  Footprint measure(bool isComponent = false);
  void commit(const Footprint &measured);

private:
  Int emitIndex(mlir::AffineExpr expr);
  mlir::Value computeView(mlir::Operation *op, const Element &element, mlir::ValueRange inputs);
  /// The address and the stride along each of the region's dimensions, if the indices are linear.
  std::optional<std::pair<Int, Values>> getStridedView(const Buffer &buffer,
                                                       llvm::ArrayRef<mlir::AffineExpr> indices);
  Int getOffset(const Buffer &buffer, llvm::ArrayRef<mlir::AffineExpr> indices);
  /// The `row` of a gather or scatter at the indices, which is to be in range if they are
  /// `unchecked`.
  Values getRow(const Buffer &buffer, llvm::ArrayRef<mlir::AffineExpr> indices, bool unchecked);
  bool isOwnDimension(mlir::AffineExpr index, mlir::AffineExpr size) const;
  Int isInRange(llvm::ArrayRef<mlir::AffineExpr> indices, llvm::ArrayRef<mlir::AffineExpr> sizes);

  Region &region;
  Dataflow &flow;
  Emitter &host;
  /// The same things as the region holds, but only the new ones.
  Region added;
  Emitter e;
  llvm::DenseMap<mlir::AffineExpr, mlir::Value> indexValues;
};

} // namespace kernelfuse::fusion
