// A fused region while it grows, and the drafts that add to it.
#pragma once

#include "Dataflow.h"
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"

namespace kernelfuse::fusion {

/// Memory that holds a whole value.
struct Buffer {
  mlir::Value address;
  Values strides;
  Exprs sizes;
  mlir::Type element;
};

/// Where one element goes. Nothing is stored unless all of `zeros` are 0 and, if the indices are
/// `unchecked`, they are in range.
struct Destination {
  Exprs indices, zeros;
  bool unchecked = false;
  /// For a scatter: the index along its axis, at each of which it stores, and its combiner.
  mlir::AffineExpr along;
  std::optional<kernel::Combiner> combiner;
};

/// A load or store, for those who later decide what is safe and what is needed.
struct Access {
  const Buffer *buffer;
  mlir::Operation *op;
  Exprs indices;
};

/// What a kernel for some code would take.
struct Footprint {
  /// How many of its parameters have 1, 2, 4 and 8 bytes.
  std::array<int64_t, 4> widths{};
  int64_t views = 0, ops = 0, collectives = 0, stateValues = 0, stateBytes = 0;
  /// The collectives that are components of unrolled ones. The count above leaves them out.
  int64_t components = 0;
  bool reduces = false;
};

struct Region {
  Exprs sizes;
  /// Empty until the region has a collective.
  llvm::SmallVector<int64_t> axes;
  std::unique_ptr<mlir::Block> body = std::make_unique<mlir::Block>();
  llvm::MapVector<Element::Key, mlir::Value> elements;
  /// For each value in memory or kept here, the indices at which it is first used.
  llvm::MapVector<mlir::Value, mlir::AffineMap> firstIndices;
  /// The position among the kept elements, for each mask that is compacted by.
  llvm::MapVector<mlir::Value, mlir::Value> positions;
  llvm::SmallVector<Access> accesses;
  /// The host values that it uses.
  llvm::SetVector<mlir::Value> parameters;
  Footprint footprint;
  /// Whether the budget does not bind it, as no split could keep it within that.
  bool mayUseTable = false;
  /// If it takes no more roots, why not.
  std::string closedBecause;
  /// Why this is not part of an earlier region.
  std::string reason;

  /// How far a region had grown.
  struct Mark {
    mlir::Operation *last;
    size_t elements, firstIndices, positions, accesses, parameters;
    llvm::SmallVector<int64_t> axes;
    Footprint footprint;
  };
  Mark mark() const;
  void shrinkTo(const Mark &mark);
};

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
