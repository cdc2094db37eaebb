// The GPU's own operations, on states and addresses.
#pragma once

#include "kernelfuse/Emit/Words.h"
#include "kernelfuse/Support/Hardware.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/SymbolTable.h"

namespace kernelfuse::nvvm {

class Machine {
public:
  Machine(Emitter &e, mlir::SymbolTable &symbols) : e(e), symbols(symbols) {}

  Int getThread();
  Int getBlock();
  Int getLane() { return getThread() % warpLanes; }
  /// Always 0, as grids have one dimension.
  Int getBlockY();
  void barrier();
  void clusterBarrier();
  void warpBarrier();
  /// One bit for each lane.
  Int ballot(Int condition);
  /// Whether it holds in any lane.
  Int any(Int condition) { return !ballot(condition).equals(0); }
  Int countTrailingZeros(Int bits);
  Values shuffle(mlir::ValueRange state, Int lane);
  /// See `block.warp_scan`.
  Values scanLanes(mlir::FlatSymbolRefAttr combiner, mlir::ValueRange state, int lanes, int stride,
                   bool reverse = false);

  /// An array of 32-bit words, of which each block has its own.
  mlir::Value allocateShared(int64_t words);
  Int loadShared(mlir::Value array, Int index);
  void storeShared(mlir::Value array, Int index, mlir::Value word);
  // On the pair of words at `index`, atomic among the threads of a cluster. `rank` names a block.
  Int pollShared(mlir::Value array, Int index);
  void postShared(Int rank, mlir::Value array, Int index, Int pair);

  mlir::Value toPointer(Int address, bool isShared = false);
  // On 8 bytes, atomic among all the GPU's threads, and ordered with nothing else.
  Int loadRelaxed(Int address);
  void storeRelaxed(Int address, Int value);
  // These take 4 bytes too, and give what was there.
  Int fetchAndCombine(mlir::LLVM::AtomicBinOp combiner, Int address, Int value);
  Int compareAndSwap(Int address, Int expected, Int value);

  void prefetch(Int address);
  void prefetch(Int address, Int bytes);

  Emitter &e;
  /// All that has been allocated.
  int64_t sharedBytes = 0;

private:
  mlir::Value indexShared(mlir::Value array, Int index);

  mlir::SymbolTable &symbols;
};

} // namespace kernelfuse::nvvm
