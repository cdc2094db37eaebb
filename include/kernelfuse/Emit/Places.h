// Source locations as users read them.
#pragma once

#include "kernelfuse/Support/Status.h"

#include "mlir/IR/Diagnostics.h"

namespace kernelfuse {

/// As in `model.mlir:12:8`, or empty if the location names no file.
inline std::string describePlace(mlir::Location loc) {
  auto place = loc->findInstanceOf<mlir::FileLineColLoc>();
  if (!place)
    return {};
  std::string text = place.getFilename().str();
  if (place.getLine() > 0)
    text += ":" + std::to_string(place.getLine()) + ":" + std::to_string(place.getColumn());
  return text;
}

/// Reports a status that has no place as an error at `loc`.
inline mlir::LogicalResult emitStatus(mlir::Location loc, const Status &status) {
  return mlir::emitError(loc, getErrorText(status));
}

} // namespace kernelfuse
