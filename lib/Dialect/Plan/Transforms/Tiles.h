// The rules that choose schedules and tiles, from bytes per element, state width and the target.
#pragma once

#include "Demands.h"
#include "kernelfuse/Passes.h"
#include "kernelfuse/Target/Architecture.h"

namespace kernelfuse::plan {

/// What a variant knows of its views.
enum class Packing {
  /// Neighbours move as aligned vectors.
  Aligned,
  /// They are adjacent, but move one by one.
  Unaligned,
  Strided
};

/// A schedule, and the sizes that it suits. It is null after an error.
struct Choice {
  Int guard;
  ScheduleAttr schedule;
};
using Choices = llvm::SmallVector<Choice>;

class TileRules {
public:
  TileRules(FusedOp fused, const Phases &phases, Packing packing, bool isBatched,
            const Architecture &target, const KernelChooseVariantsOptions &options, Emitter &host);

  // Each list is in order of preference, and the last entry of a strided one suits any size.

  /// For a region whose neighbours in memory are in one line.
  Choices chooseAlongLines() const;
  /// For a region whose neighbours in memory are in different lines.
  Choices chooseAcrossLines() const;
  /// The same, where they are so few `columns` that a vector covers several rows.
  Choices chooseForFewColumns(int columns) const;

  /// The elements of a vector.
  int getWidth() const { return width; }

private:
  /// The fields of a TileAttr, and whether the tile is too large to hold.
  struct Shape {
    int threads, run, lanes, stripes, warps, columns = 1, columnLanes = 1;
    bool across = false, reloads = false;
    int blocks = 1, repeats = 1;
    int getLength() const { return run * lanes * stripes * warps; }
    int getElements() const { return run * stripes * columns; }
    int getLines() const { return threads / (lanes * warps) * columns; }
  };

  // Tiles.cpp
  Shape getRowShape(int vectors, int run, int mostThreads) const;
  Shape getColumnShape(int columns, int columnLanes) const;
  Shape finish(Shape shape) const;
  Choice chooseRow(Shape shape) const;
  int64_t estimateRegisters(const Shape &shape) const;
  bool fitsSharedMemory(const Shape &shape) const;
  int getPrefetch(ScheduleKind kind, const Shape &shape) const;
  int getResidents(ScheduleKind kind, const Shape &shape) const;
  static int getGroup(const Shape &shape);
  ScheduleAttr getSchedule(ScheduleKind kind, const Shape &shape) const;
  bool needsOneSweep() const { return phases.size() == 1; }

  // Overrides.cpp
  /// What the options ask for, if they name a schedule that can run the region. The fields that
  /// they leave open are those of `shape`.
  Choices chooseByOptions(Shape shape) const;

  mutable FusedOp fused;
  const Phases &phases;
  Packing packing;
  bool vector, isBatched;
  const Architecture &target;
  const KernelChooseVariantsOptions &options;
  Emitter &host;
  Extent extent;
  Demands demands;

  /// The most elements that a thread can hold, and the most that it takes, with reloading.
  int heldElements = 1, elements = 1;
  /// The most elements that unrolling and the options allow.
  int elementLimit = 1;
  /// The elements of a vector, and the most threads for a block.
  int width = 1, threads = 0;
  int64_t busyThreads = 0;
};

} // namespace kernelfuse::plan
