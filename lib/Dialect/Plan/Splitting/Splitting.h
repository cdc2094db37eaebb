// The parts of kernel-split-loops.
#pragma once

#include "Forms.h"

namespace kernelfuse::plan {

// Unrolling.cpp
/// One of a loop's own states, by its number, at an index of each dimension that is unrolled.
struct Component {
  size_t state;
  llvm::SmallVector<int64_t> indices;
};
/// A loop that has only states, each of which is on its own along all dimensions.
struct Unrolled {
  mlir::OwningOpRef<FusedOp> fused;
  /// What its own states stand for.
  llvm::SmallVector<Component, 0> components;
};
/// The dimensions along which the next states depend on others.
Dims findMixedDims(const Loop &loop);
Unrolled unroll(const Loop &loop, Dims dims, const mlir::SymbolTable &symbols, Emitter &host);

// Levels.cpp
/// The numbers of states that have a closed form once those of the levels before are known.
using Level = llvm::SmallVector<size_t>;
struct Cascade {
  llvm::SmallVector<Level, 0> levels;
  /// The name of each level's form.
  llvm::SmallVector<llvm::StringRef> forms;
};
/// It has no levels if some state has no closed form.
Cascade findCascade(FusedOp unrolled);
/// Emits at the end of the loop.
std::unique_ptr<Form> derive(Emitter &e, const Loop &loop, const Level &level);

// Chunks.cpp
struct Chunks {
  int64_t steps;
  Int count;
};
/// A new dimension 1 numbers the chunks, each of which has its own states. What is stored at the
/// end is the last chunk's, but for totals along the steps. Steps past the end change no final
/// state unless `ignoresEnd`.
void cutIntoChunks(FusedOp fused, Chunks chunks, bool ignoresEnd, Emitter &host);

} // namespace kernelfuse::plan
