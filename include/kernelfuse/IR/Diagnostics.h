// Between MLIR's diagnostics and the library's messages and statuses.
#pragma once

#include "kernelfuse/Support/Interrupt.h"

#include "mlir/IR/Diagnostics.h"

namespace kernelfuse {

inline Place getPlace(mlir::Location loc) {
  auto found = loc->findInstanceOf<mlir::FileLineColLoc>();
  return found ? Place{found.getFilename().str(), found.getLine(), found.getColumn()} : Place();
}

inline void setStatusCode(mlir::Diagnostic &error, StatusCode code) {
  error.getMetadata().emplace_back(static_cast<int>(code));
}

/// The input is at fault, unless the error says otherwise.
inline StatusCode getStatusCode(mlir::Diagnostic &error) {
  return error.getMetadata().empty()
             ? StatusCode::InvalidInput
             : static_cast<StatusCode>(error.getMetadata().front().getAsInteger());
}

/// Reports a status that has no place as an error at `loc`.
inline mlir::LogicalResult emitStatus(mlir::Location loc, const Status &status) {
  mlir::InFlightDiagnostic error = mlir::emitError(loc, getErrorText(status));
  setStatusCode(*error.getUnderlyingDiagnostic(), status.getCode());
  for (const Message &note : llvm::drop_begin(status.getMessages()))
    error.attachNote(mlir::UnknownLoc::get(loc.getContext())) << note.text;
  return error;
}

/// For a long pass to call now and then.
inline mlir::LogicalResult checkInterrupt(mlir::Location loc) {
  return isInterrupted() ? emitStatus(loc, checkInterrupt()) : mlir::success();
}

} // namespace kernelfuse
