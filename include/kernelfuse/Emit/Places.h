// Source locations as users read them.
#pragma once

#include "kernelfuse/Support/Status.h"

#include "mlir/IR/Diagnostics.h"

namespace kernelfuse {

inline Place getPlace(mlir::Location loc) {
  auto found = loc->findInstanceOf<mlir::FileLineColLoc>();
  return found ? Place{found.getFilename().str(), found.getLine(), found.getColumn()} : Place();
}

/// Reports a status that has no place as an error at `loc`.
inline mlir::LogicalResult emitStatus(mlir::Location loc, const Status &status) {
  mlir::InFlightDiagnostic error = mlir::emitError(loc, getErrorText(status));
  for (const Message &note : llvm::drop_begin(status.getMessages()))
    error.attachNote(mlir::UnknownLoc::get(loc.getContext())) << note.text;
  return error;
}

} // namespace kernelfuse
