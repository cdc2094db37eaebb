// The scratch memory of a sequence of runs, which is kept and rewritten as their operands change.
#pragma once

#include "BoundOperands.h"
#include "kernelfuse/Runtime/Binding.h"

namespace kernelfuse {

class Workspace {
public:
  /// A run of the bound operands. Its writes are taken to be made before the next call. They are
  /// all that a run needs from the host, so a graph has no copy node however often it is replayed.
  Result<Run> prepare(const Executable &executable, const BoundOperands &bound,
                      const Temporaries &source);

  /// For when the writes were not made after all.
  void forgetContents();
  /// Gives whether there were any.
  bool dropTemporaries() { return std::exchange(temporaries, {}).memory != nullptr; }

private:
  struct Block {
    Memory memory;
    int64_t bytes = 0;
    /// Gives whether the memory is new.
    Result<bool> reserve(int64_t needed, const Allocator &allocate);
  };
  Result<void *> findTemporaries(Device &device, const format::PlanT &plan,
                                 const BoundOperands &bound, const Temporaries &source);

  Block temporaries, lasting, tables;
  /// What the blocks hold: numbers that tell how `lasting` is laid out, and the bytes of `tables`.
  std::vector<int64_t> lastingLayout;
  std::shared_ptr<const std::vector<char>> tableContents;
};

} // namespace kernelfuse
