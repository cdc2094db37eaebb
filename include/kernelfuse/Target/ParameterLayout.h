// The one place that counts a kernel's parameter bytes. Fusion asks it, the verifier checks
// against it, and the runtime follows it.
#pragma once

#include "mlir/IR/TypeRange.h"

namespace kernelfuse {

/// The bytes of a scalar in memory or as a parameter. i1 takes one, and index eight.
int64_t getByteSize(mlir::Type scalar);

/// The error for `what`, a kernel, whose parameters take more than the budget. The default
/// remedy is for a budget that is the target's, or the user's.
std::string describeExcess(llvm::StringRef what, int64_t bytes, int64_t budget,
                           llvm::StringRef remedy = "");

class ParameterLayout {
public:
  struct Slot {
    int64_t offset, bytes;
  };

  ParameterLayout() = default;
  explicit ParameterLayout(mlir::TypeRange scalars);

  /// The bytes that `counts[k]` scalars of 2^k bytes take, widest first as our kernels order them.
  static int64_t getBytes(const std::array<int64_t, 4> &counts);

  /// Adds a parameter at the next multiple of its alignment.
  void append(int64_t bytes, int64_t alignment);

  /// Padding between parameters counts, and padding after the last does not.
  int64_t getBytes() const { return slots.empty() ? 0 : slots.back().offset + slots.back().bytes; }
  llvm::ArrayRef<Slot> getSlots() const { return slots; }

private:
  llvm::SmallVector<Slot> slots;
};

} // namespace kernelfuse
