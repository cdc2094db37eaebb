// Which thread of a block holds which element. `#plan.tile` in PlanOps.td describes the fields.
#pragma once

#include "kernelfuse/Support/Hardware.h"

#include "mlir/IR/OpImplementation.h"

namespace kernelfuse::plan {

struct Tile {
  int threads = 0, run = 1, lanes = 1, stripes = 1, warps = 1, columns = 1, columnLanes = 1;
  bool across = false, vector = false, staged = false;
  int blocks = 1, repeats = 1;
  bool peeled = false;

  /// The same threads along a line, with one element each.
  Tile withSingleElements() const { return {.threads = threads, .lanes = lanes, .warps = warps}; }
  /// Whether a thread's neighbours start at a multiple of their number.
  bool movesRows() const { return vector && !peeled; }
  /// Whether each warp holds a square of single elements, with a column for each lane.
  bool turns() const {
    return !vector && !staged && columnLanes == warpLanes && getLength() == warpLanes &&
           run == warpLanes;
  }
  /// The most positions that come before a line's first element.
  int getLead() const { return peeled ? run - 1 : 0; }
  /// The elements of one line that a tile covers.
  int getLength() const { return run * lanes * stripes * warps; }
  /// The lines that a tile covers.
  int getLines() const { return threads / (lanes * warps) * columns; }
  /// The elements that one thread holds.
  int getElements() const { return run * stripes * columns; }

  bool operator==(const Tile &) const = default;
  mlir::LogicalResult verify(llvm::function_ref<mlir::InFlightDiagnostic()> emitError) const;
  /// As in `threads = 128, run = 4, across`. A field that is left out has its default.
  static mlir::FailureOr<Tile> parse(mlir::AsmParser &parser);
  void print(mlir::AsmPrinter &printer) const;
};

llvm::hash_code hash_value(const Tile &tile); // NOLINT(readability-identifier-naming)

} // namespace kernelfuse::plan
