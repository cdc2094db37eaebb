// Lowers `block.scan`. Warps leave their totals in shared memory, one warp per column scans them
// and looks back, and all warps read their prefixes.

#include "Lowerings.h"

using namespace mlir;

namespace kernelfuse::nvvm {

namespace {
/// A state for each of some slots and each line of the tile. Lanes go to different banks.
class SharedStates {
public:
  SharedStates(Machine &machine, block::ScanOp scan, TypeRange types, int slots)
      : machine(machine), types(types), words(countWords(types)), columns(scan.getColumns()),
        stride(scan.getStride()), array(machine.allocateShared(slots * columns * words * stride)) {}

  void write(Int slot, Int column, ValueRange state) {
    for (auto [word, value] : llvm::enumerate(packWords(machine.e, state)))
      machine.storeShared(array, getIndex(slot, column, static_cast<int64_t>(word)), value);
  }
  Values read(Int slot, Int column) {
    Values loaded;
    for (int64_t word = 0; word < words; ++word)
      loaded.push_back(machine.loadShared(array, getIndex(slot, column, word)));
    return unpackWords(machine.e, loaded, types);
  }

private:
  Int getIndex(Int slot, Int column, int64_t word) {
    return (slot * columns + column) * (words * stride) + machine.getLane() % stride +
           word * stride;
  }

  Machine &machine;
  TypeRange types;
  int64_t words, columns, stride;
  Value array;
};
} // namespace

/// Run by one warp: from the warps' totals to what comes before each warp, and after the last.
static void scanTotals(Machine &machine, block::ScanOp scan, Int column, SharedStates &totals,
                       SharedStates &prefixes) {
  Emitter &e = machine.e;
  FlatSymbolRefAttr combiner = scan.getCombinerAttr();
  int warps = static_cast<int>(scan.getWarps()), stride = static_cast<int>(scan.getStride());
  int lanes = std::min(warpLanes / stride, warps), perLane = warps / lanes;
  Int rank = machine.getLane() / stride, first = rank % lanes * perLane;

  SmallVector<Values> inLane{totals.read(first, column)};
  for (int i = 1; i < perLane; ++i)
    inLane.push_back(e.combine(combiner, inLane.back(), totals.read(first + i, column)));
  Values inclusive = machine.scanLanes(combiner, inLane.back(), lanes, stride);
  Values before = machine.shuffle(inclusive, machine.getLane() - stride);
  Int exists = rank > 0;
  if (scan.getSlots()) {
    Values total =
        machine.shuffle(inclusive, machine.getLane() % stride + int64_t{lanes - 1} * stride);
    Values earlier = lookBack(machine, scan, column, total);
    Int hasEarlier = e(scan.getTile()) > 0;
    before = e.selectEach(
        exists, e.selectEach(hasEarlier, e.combine(combiner, earlier, before), before), earlier);
    exists = exists | hasEarlier;
  }
  e.ifThen(rank < lanes, [&] {
    e.ifThen(rank.equals(0), [&] { prefixes.write(e.i32(0), column, before); });
    for (int i = 0; i < perLane; ++i)
      prefixes.write(first + (i + 1), column,
                     e.selectEach(exists, e.combine(combiner, before, inLane[i]), inLane[i]));
  });
}

Values lowerBlockScan(Machine &machine, block::ScanOp scan) {
  Emitter &e = machine.e;
  int warps = static_cast<int>(scan.getWarps()), columns = static_cast<int>(scan.getColumns());
  size_t width = scan.getStates().size() / columns;
  SmallVector<Type> types(scan.getStates().take_front(width).getTypes());
  // Two arrays, so that in a loop a fast warp's next total cannot overwrite a slow warp's prefix.
  SharedStates totals(machine, scan, types, warps), prefixes(machine, scan, types, warps + 1);
  Int warp = machine.getThread() / warpLanes, slot = scan.getReverse() ? warp ^ (warps - 1) : warp;

  e.ifThen(machine.getLane() < scan.getStride(), [&] {
    for (int column = 0; column < columns; ++column)
      totals.write(slot, e.i32(column), scan.getStates().slice(column * width, width));
  });
  machine.barrier();
  if (columns <= warps)
    e.ifThen(warp < columns, [&] { scanTotals(machine, scan, warp % columns, totals, prefixes); });
  else
    e.loop(warp, e.i32(columns), warps, {}, [&](Int column, ValueRange) {
      scanTotals(machine, scan, column, totals, prefixes);
      return Values();
    });
  machine.barrier();

  Values results;
  for (Int from : {slot, e.i32(warps)})
    for (int column = 0; column < columns; ++column)
      results.append(prefixes.read(from, e.i32(column)));
  return results;
}

} // namespace kernelfuse::nvvm
