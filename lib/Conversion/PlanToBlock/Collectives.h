// Scans and reductions of one tile, by all the threads that share its lines.
#pragma once

#include "Cursor.h"
#include "kernelfuse/Emit/Combining.h"
#include "kernelfuse/Support/Hardware.h"

namespace kernelfuse::schedule {

/// One state for each of a thread's columns, or for each of its elements.
using States = llvm::SmallVector<Values, 4>;

/// What a tile needs in order to look back.
struct LookBackLink {
  Int slots, tile, tiles, epoch;
  int group = warpLanes, levels = 1;
  /// From the slots of one turn of a serial loop to those of the next.
  Int turnBytes;
};

class Collective {
public:
  /// With `backward`, the tile is taken against the direction of its sweep.
  Collective(Cursor &cursor, mlir::FlatSymbolRefAttr combiner, bool backward,
             std::optional<LookBackLink> lookBack, Int rankInCluster);

  /// Gives the scan of `elements`. `carries` come before them, and are advanced past them.
  /// `afterWait` gives the elements again, once the other threads' totals have come.
  States scan(States elements, llvm::SmallVector<Maybe> &carries, bool exclusive,
              llvm::function_ref<States()> afterWait);

  /// The total of each line, in order.
  States reduceInOrder(const States &elements);
  /// For a combiner that commutes: each thread's own totals, and from those each line's.
  States reduceInThread(const States &elements);
  States reduceAcrossThreads(const States &totals);

  Maybe combine(const Maybe &earlier, const Maybe &later);
  Maybe always(mlir::ValueRange state) { return {Values(state), e.boolean(true)}; }

private:
  struct WarpScan {
    /// What comes before each of the thread's runs, within the warp.
    llvm::SmallVector<Maybe> before;
    /// Only the last lane of the scan has it.
    Values total;
  };
  struct BlockScan {
    /// For each column: what comes before the warp, and the total to the end of the tile.
    llvm::SmallVector<Maybe> before;
    States total;
  };
  WarpScan scanInWarp(const States &elements, int column, bool needsPrefixes);
  BlockScan scanInBlock(const States &warpTotals);
  Values scanLanes(mlir::ValueRange state);
  /// The state of the lane of this line that has the given rank in the order of the scan.
  Values fromRank(mlir::ValueRange state, Int other);
  Values fromLastRank(mlir::ValueRange state) { return fromRank(state, e.i32(tile.lanes - 1)); }
  int getElement(int stripe, int inRun, int column) const;
  /// Whether the element is its line's first, with others before it in a peeled tile.
  Int isFirst(int stripe, int inRun) const {
    return stripe == 0 && inRun > 0 ? cursor.isFirstInLine(inRun) : e.boolean(false);
  }
  Maybe nothing() { return {{}, e.boolean(false)}; }

  Cursor &cursor;
  Emitter &e;
  plan::Tile tile;
  mlir::FlatSymbolRefAttr combiner;
  bool backward;
  std::optional<LookBackLink> lookBack;
  Int rankInCluster, rank;
};

} // namespace kernelfuse::schedule
