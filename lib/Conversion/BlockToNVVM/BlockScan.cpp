// Lowers `block.scan`. Warps leave their totals in shared memory, a few lanes for each line scan
// them and add what other blocks have, and all warps read their prefixes.

#include "Lowerings.h"
#include "kernelfuse/Layout/SharedLayout.h"

#include <numeric>

using namespace mlir;

namespace kernelfuse::nvvm {

namespace {
/// A state for each of some slots and each line of the tile.
class SharedStates {
public:
  SharedStates(Machine &machine, TypeRange types, int slots, int lines)
      : machine(machine), types(types), words(countWords(types)), lines(lines),
        pitch(getSlotWords(words, lines)), array(machine.allocateShared(slots * pitch)) {}

  void write(Int slot, Int line, ValueRange state) {
    for (auto [word, value] : llvm::enumerate(packWords(machine.e, state)))
      machine.storeShared(array, getIndex(slot, line, static_cast<int64_t>(word)), value);
  }
  Values read(Int slot, Int line) {
    Values loaded;
    for (int64_t word = 0; word < words; ++word)
      loaded.push_back(machine.loadShared(array, getIndex(slot, line, word)));
    return unpackWords(machine.e, loaded, types);
  }

private:
  Int getIndex(Int slot, Int line, int64_t word) const {
    return slot * pitch + line + word * lines;
  }

  Machine &machine;
  TypeRange types;
  int64_t words, lines, pitch;
  Value array;
};
} // namespace

/// Run by one warp, for `stride` lines: from the warps' totals to what comes before each warp, and
/// after the last.
static void scanTotals(Machine &machine, block::ScanOp scan, Int part, int stride,
                       SharedStates &totals, SharedStates &prefixes) {
  Emitter &e = machine.e;
  FlatSymbolRefAttr combiner = scan.getCombinerAttr();
  int warps = static_cast<int>(scan.getWarps());
  int lanes = std::min(warpLanes / stride, warps), perLane = warps / lanes;
  Int rank = machine.getLane() / stride, first = rank % lanes * perLane;
  Int line = part * stride + machine.getLane() % stride;

  SmallVector<Values> inLane{totals.read(first, line)};
  for (int i = 1; i < perLane; ++i)
    inLane.push_back(e.combine(combiner, inLane.back(), totals.read(first + i, line)));
  Values inclusive = machine.scanLanes(combiner, inLane.back(), lanes, stride);
  Values before = machine.shuffle(inclusive, machine.getLane() - stride);
  Int exists = rank > 0;
  int blocks = static_cast<int>(scan.getBlocks());
  Values ofCluster;
  if (scan.getSlots() || blocks > 1) {
    Values earlier, total = machine.shuffle(inclusive, machine.getLane() % stride +
                                                           int64_t{lanes - 1} * stride);
    Int tile = blocks > 1 ? machine.getBlock() % blocks ^ (scan.getReverse() ? blocks - 1 : 0)
                          : e(scan.getTile());
    if (blocks > 1) {
      Values scanned = scanCluster(machine, scan, tile, total);
      earlier = machine.shuffle(scanned, tile - 1);
      ofCluster = machine.shuffle(scanned, e.i32(blocks - 1));
    } else {
      earlier = lookBack(machine, scan, line, total);
    }
    Int hasEarlier = tile > 0;
    before = e.selectEach(
        exists, e.selectEach(hasEarlier, e.combine(combiner, earlier, before), before), earlier);
    exists = exists | hasEarlier;
  }
  e.ifThen(rank < lanes, [&] {
    e.ifThen(rank.equals(0), [&] { prefixes.write(e.i32(0), line, before); });
    for (int i = 0; i < perLane; ++i)
      prefixes.write(first + (i + 1), line,
                     e.selectEach(exists, e.combine(combiner, before, inLane[i]), inLane[i]));
    if (blocks > 1)
      e.ifThen(rank.equals(lanes - 1), [&] { prefixes.write(e.i32(warps), line, ofCluster); });
  });
}

Values lowerBlockScan(Machine &machine, block::ScanOp scan) {
  Emitter &e = machine.e;
  int warps = static_cast<int>(scan.getWarps()), columns = static_cast<int>(scan.getColumns());
  size_t width = scan.getStates().size() / columns;
  SmallVector<Type> types(scan.getStates().take_front(width).getTypes());
  int columnLanes = static_cast<int>(scan.getStride()), lines = columns * columnLanes;
  // Two arrays, so that in a loop a fast warp's next total cannot overwrite a slow warp's prefix.
  SharedStates totals(machine, types, warps, lines), prefixes(machine, types, warps + 1, lines);
  Int warp = machine.getThread() / warpLanes, slot = scan.getReverse() ? warp ^ (warps - 1) : warp;
  auto getLine = [&](int column) {
    return machine.getLane() % columnLanes + int64_t{column} * columnLanes;
  };

  Int isLast = scan.getReverse() ? machine.getLane() < columnLanes
                                 : machine.getLane() >= warpLanes - columnLanes;
  e.ifThen(isLast, [&] {
    for (int column = 0; column < columns; ++column)
      totals.write(slot, getLine(column), scan.getStates().slice(column * width, width));
  });
  machine.barrier();
  // The lines are distributed among the warps, in parts.
  int stride = scan.getSlots() ? warpLanes / static_cast<int>(scan.getGroup())
                               : std::gcd(std::gcd(lines, warpLanes), std::max(lines / warps, 1));
  int parts = lines / stride;
  if (parts <= warps)
    e.ifThen(warp < parts,
             [&] { scanTotals(machine, scan, warp % parts, stride, totals, prefixes); });
  else
    e.loop(warp, e.i32(parts), warps, {}, [&](Int part, ValueRange) {
      scanTotals(machine, scan, part, stride, totals, prefixes);
      return Values();
    });
  machine.barrier();

  Values results;
  for (Int from : {slot, e.i32(warps)})
    for (int column = 0; column < columns; ++column)
      results.append(prefixes.read(from, getLine(column)));
  return results;
}

} // namespace kernelfuse::nvvm
