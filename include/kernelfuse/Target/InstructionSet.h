// The vector instructions for which the CPU's kernels are made.
#pragma once

#include "kernelfuse/Support/Status.h"

#include "llvm/ADT/StringRef.h"

namespace kernelfuse {

constexpr int64_t cacheLineBytes = 64;

struct InstructionSet {
  /// As users, LLVM and SLEEF name it.
  llvm::StringLiteral name, processor, mathSuffix;
  int vectorBytes;
  bool hasFma;
  /// Whether a load or store of any type can leave out some lanes at no cost.
  bool hasMasks;

  /// Values of all types have this many lanes, so 64-bit ones take two registers.
  int getLanes() const { return vectorBytes / 4; }

  static Result<const InstructionSet *> find(llvm::StringRef name);
  /// The best that this machine has, and that KERNELFUSE_MAX_ISA allows.
  static Result<const InstructionSet *> findOnHost();
};

} // namespace kernelfuse
