// A fused region while it grows.
#pragma once

#include "LoopShape.h"

namespace kernelfuse::fusion {

/// Memory that holds a whole value.
struct Buffer {
  mlir::Value address;
  Values strides;
  Exprs sizes;
  mlir::Type element;
};

using kernel::Destination;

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
  bool reduces = false;
};

struct Region {
  Exprs sizes;
  /// Empty until the region has a collective.
  llvm::SmallVector<int64_t> axes;
  /// Empty until it has one along other axes, which become a loop.
  llvm::SmallVector<int64_t> serial;
  /// For each collective, which of the two it works along.
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<int64_t>> ownAxes;
  /// If it is a recurrence's.
  std::optional<LoopShape> loop;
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
    llvm::SmallVector<int64_t> axes, serial;
    Footprint footprint;
  };
  Mark mark() const;
  void shrinkTo(const Mark &mark);
};

} // namespace kernelfuse::fusion
