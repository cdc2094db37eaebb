// The recurrence v = M v + u as a scan, whose state holds only what M has of its own.
#pragma once

#include "Real.h"

namespace kernelfuse::kernel {

/// The entries of a matrix that are always 0, always 1 or always equal, in every product of such
/// matrices too. All others are its unknowns.
class MatrixPattern {
public:
  /// From the entries by rows. Equal values are the same value.
  MatrixPattern(llvm::ArrayRef<mlir::Value> entries, size_t order);

  bool isIdentity() const;
  /// For each unknown, the place of one entry that has it.
  llvm::ArrayRef<size_t> getUnknowns() const { return places; }

  /// A state is the unknowns of M and then u. This gives the step that is one after the other.
  Values compose(Emitter &e, mlir::ValueRange earlier, mlir::ValueRange later, bool isMatrixMasked,
                 bool isVectorMasked) const;

private:
  static constexpr int zero = -2, one = -1;
  /// Gives false if products keep the pattern as it is.
  bool refine();

  size_t order;
  /// For each entry, one of the constants above or the number of an unknown.
  llvm::SmallVector<int> kinds;
  llvm::SmallVector<size_t> places;
};

} // namespace kernelfuse::kernel
