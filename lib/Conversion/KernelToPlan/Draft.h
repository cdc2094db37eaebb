// Emits the scalar program of a fused region, element by element.
#pragma once

#include "CombinerFunctions.h"
#include "Region.h"

namespace kernelfuse::fusion {

/// Code that may be added to a region. It changes nothing there until it is committed.
class Draft final : public kernel::ElementBuilder {
public:
  Draft(Region &region, Dataflow &flow, Emitter &host, CombinerFunctions &combiners,
        mlir::Location loc);
  ~Draft() override;
  Draft(const Draft &) = delete;
  Draft &operator=(const Draft &) = delete;

  /// Null unless the region or the draft has the element.
  mlir::Value find(const Element &element) const;
  void define(const Element &element, mlir::Value value) override;
  /// Emits an element from its inputs, which must be there.
  void compute(const Element &element);
  /// Takes an element from one that the region makes a little earlier in the line, if it can.
  bool shift(const Element &element);
  void load(const Element &element, const Buffer &buffer);
  mlir::Value load(const Buffer &buffer, llvm::ArrayRef<mlir::AffineExpr> indices,
                   bool unchecked = false);
  mlir::Operation *store(mlir::Value value, const Buffer &buffer, const Destination &destination);
  Int emitIndex(mlir::AffineExpr expr) override;

  /// The region's footprint with the draft in it.
  Footprint measure();
  void commit(const Footprint &measured);

private:
  Int isInRange(llvm::ArrayRef<mlir::AffineExpr> indices,
                llvm::ArrayRef<mlir::AffineExpr> sizes) override;
  Values scan(mlir::Region &combiner, mlir::ValueRange inputs, mlir::ValueRange init,
              bool exclusive, bool reverse) override;
  Values reduce(mlir::Region &combiner, mlir::ValueRange inputs, mlir::ValueRange identity,
                bool commutes) override;
  Int countBefore(Int condition) override;

  Int isInRange(mlir::AffineExpr index, mlir::AffineExpr size);
  /// The bounds that keep the indices in range, unless that takes more than bounds.
  std::optional<Values> getBounds(const Buffer &buffer, llvm::ArrayRef<mlir::AffineExpr> indices,
                                  bool unchecked);
  /// The address and the stride along each of the region's dimensions, if the indices are linear.
  std::optional<std::pair<Int, Values>> getStridedView(const Buffer &buffer,
                                                       llvm::ArrayRef<mlir::AffineExpr> indices);
  Int getOffset(const Buffer &buffer, llvm::ArrayRef<mlir::AffineExpr> indices);
  /// The `row` of a gather or scatter at the indices, which is to be in range if they are
  /// `unchecked`.
  Values getRow(const Buffer &buffer, llvm::ArrayRef<mlir::AffineExpr> indices, bool unchecked);
  bool isOwnDimension(mlir::AffineExpr index, mlir::AffineExpr size) const;

  Region &region;
  Dataflow &flow;
  Emitter &host;
  CombinerFunctions &combiners;
  /// The same things as the region holds, but only the new ones.
  Region added;
  Emitter emitter;
  llvm::DenseMap<mlir::AffineExpr, mlir::Value> indexValues;
  llvm::DenseMap<std::pair<mlir::AffineExpr, mlir::AffineExpr>, mlir::Value> bounds;
};

} // namespace kernelfuse::fusion
