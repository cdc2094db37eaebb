// The rules that choose schedules and tiles, from bytes per element, state width and the target.
#pragma once

#include "Demands.h"
#include "kernelfuse/Dialect/Plan/IR/Grid.h"
#include "kernelfuse/Dialect/Plan/Transforms/Tuning.h"
#include "kernelfuse/Target/Architecture.h"

#include <bit>

namespace kernelfuse::plan {

/// Two blocks of so many threads share a multiprocessor. Kernels whose warps never synchronize are
/// loose.
constexpr int blockThreads = 512, looseThreads = 128;
/// Where nothing waits, so many bytes in flight for each thread keep memory busy.
constexpr int busyBytesPerThread = 32;
constexpr int cacheLineBytes = 128;
/// With more ops than this for each word of its state, a combiner costs more than memory.
constexpr int expensiveOps = 4;

inline int floorToPowerOfTwo(int64_t value) {
  return static_cast<int>(
      std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(value, 1, 1 << 30))));
}

/// How many steps of `step` elements a tile needs, and not `most`, to cut a line into equal parts.
inline int cutEqually(int64_t length, int64_t step, int64_t most) {
  length = std::max<int64_t>(length, 1);
  return static_cast<int>(llvm::divideCeil(length, llvm::divideCeil(length, step * most) * step));
}

/// Each variant of such a region is slow to compile, so the layouts that are slow anyway get few.
inline bool hasManyPhases(const Phases &phases) { return phases.size() > 3; }

/// What a variant knows of its views.
enum class Packing {
  /// Neighbours move as aligned vectors.
  Packed,
  /// They do too, but in shorter vectors, of which the last dimension is a multiple.
  Narrow,
  /// They do too, from the aligned address before each line.
  Peeled,
  /// They are adjacent, at any address. They are staged, or move one by one.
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
            const Architecture &target, const Tuning &options, const mlir::SymbolTable &symbols,
            Emitter &host);

  /// The elements of a vector.
  int getWidth() const { return width; }

  // Each list is in order of preference, and the last entry of a strided one suits any size.

  /// For a region whose neighbours in memory are in one line.
  Choices chooseAlongLines() const;
  /// For a region whose neighbours in memory are in different lines.
  Choices chooseAcrossLines() const;
  /// The same, where its rows have few columns, and lie end to end.
  Choices chooseForFewColumns() const;

  // PointwiseChoices.cpp: for an elementwise region with one axis.
  /// Some views are contiguous along it, and move as vectors.
  Choices chooseForTransposing() const;
  /// The same, with any sizes and addresses.
  Choices chooseForTurning() const;
  /// Some views are the same all along it, and have so many bytes in each column.
  Choices chooseForSharedColumns(int64_t sharedBytes) const;
  /// It is the last dimension, and several views are the same all along it.
  Choices chooseForSharedRows() const;
  /// It is the last dimension, and has any length and address.
  Choices chooseForOddRows() const;

private:
  /// How a look-back's tiles form groups, as in a ScheduleAttr.
  struct Groups {
    int size, levels;
    /// The tiles that one chain passes at a time.
    int64_t getReach() const { return int64_t{1} << llvm::Log2_32(size) * (levels + 1); }
    bool operator==(const Groups &) const = default;
  };

  /// A tile, and what its schedule does with it.
  struct Shape : Tile {
    Shape(const Tile &tile) : Tile(tile) {}
    /// Whether the tile is too large to hold.
    bool reloads = false;
    /// As in a ScheduleAttr. 0 leaves them to the rules.
    int residents = 0;
    Groups groups = {0, 0};
    int grid = 0;
  };

  Choices choosePointwise(const Shape &shape, Int guard) const;

  // Choices.cpp and ColumnChoices.cpp: which schedule suits which sizes.
  Choice chooseRow(Shape shape) const;
  void addRowChoices(Choices &choices, int run, int longest, int mostThreads) const;
  /// Cuts a known length into equal tiles, where the last would be mostly empty.
  Shape shareEqually(Shape shape) const;
  /// Adds nothing where a walk cannot run the region.
  void addWalkChoice(Choices &choices, Int guard, const Shape &shape) const;
  void addClusterChoices(Choices &choices, const Shape &full) const;
  void addLongLineChoices(Choices &choices, const Shape &full) const;
  void addLookBackChoices(Choices &choices, Int guard, Shape shape, bool mayHaveManyChains) const;
  std::optional<Shape> getFewColumnShape(int most) const;
  void addTallChoices(Choices &choices, int columns) const;
  bool addStagedChoices(Choices &choices, int run) const;
  /// The positions that a tile must cover for a line.
  Int getSpan(const Shape &shape) const {
    return extent.length + (packing == Packing::Peeled ? shape.run - 1 : 0);
  }
  /// Whether the blocks of a look-back may each reduce many tiles.
  bool accumulates() const {
    return phases.onlyCommutes() && fused.getSerial().empty() && !fused.foldsInLanes();
  }
  /// Whether an expensive combiner runs in order on a state wider than the elements, as after
  /// `kernel-widen-products`. Threads then gain more from many elements than from many residents.
  bool hasWideState() const {
    return demands.widens && demands.combinerOps > expensiveOps && !phases.onlyCommutes() &&
           demands.stateWords <= 4 && fused.getSerial().empty() && !fused.hasComponents() &&
           !fused.foldsInLanes();
  }
  bool needsOneSweep() const { return phases.size() == 1; }
  /// A GPU may have no room for a cluster, so the variants that suit everything have none.
  bool allowsClusters() const {
    return target.hasClusters && fused.getSerial().empty() && packing != Packing::Strided;
  }

  bool peelsInClusters() const {
    return packing == Packing::Peeled && allowsClusters() && !isBatched;
  }

  // Tiles.cpp: the size of a tile, and what follows from it.
  Shape getPointwiseShape() const;
  Shape getRowShape(int vectors, int run, int mostThreads) const;
  Shape getColumnShape(int columns, int columnLanes) const;
  /// The rows of a thread in that shape.
  int countRows(int columns) const;
  /// For a look-back along lines, from the largest tile of a row.
  Shape getLookBackShape(const Shape &full) const;
  /// For a look-back that accumulates, with the runs and columns of `like`.
  Shape getAccumulatingShape(Shape like) const;
  /// For a cluster of two blocks to a multiprocessor, with few threads and many registers.
  Shape getDeepShape(const Shape &full) const;
  /// For a look-back whose latency counts for more than its bandwidth.
  Shape getSmallShape(int run) const;
  /// With as long a run as fits, or nothing.
  std::optional<Shape> getStagedShape(int columns, int columnLanes, bool across) const;
  /// The longest run up to `most` with which the lanes of a warp go to different banks.
  int getStagedRun(int64_t most) const;
  Shape finish(Shape shape) const;
  /// Across lines: whether some load is contiguous along them instead.
  bool loadsAlongLines() const;
  bool loadsAhead(const Shape &shape) const;
  int64_t estimateRegisters(const Shape &shape) const;
  int getPrefetch(ScheduleKind kind, const Shape &shape) const;
  int getResidents(ScheduleKind kind, const Shape &shape) const;
  /// Look-backs keep up with memory if together they pass so many tiles at a time.
  int64_t getTilesAtOnce(const Shape &shape) const;
  Groups getGroups(const Shape &shape, int64_t chains) const;
  /// Null after an error, which only overrides can cause.
  ScheduleAttr getSchedule(ScheduleKind kind, const Shape &shape) const;

  // SharedMemory.cpp
  int64_t predictSharedBytes(const Tile &tile, bool walks) const;
  bool fitsSharedMemory(const Tile &tile, bool walks = false) const {
    return predictSharedBytes(tile, walks) <= maxSharedBytes;
  }

  // Overrides.cpp
  /// What the options ask for, if they name a schedule that can run the region. The fields that
  /// they leave open are those of `shape`.
  Choices chooseByOptions(Shape shape) const;

  mutable FusedOp fused;
  const Phases &phases;
  Packing packing;
  bool vector, isBatched;
  const Architecture &target;
  const Tuning &options;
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
