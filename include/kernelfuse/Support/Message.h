// One line of a diagnostic, and the place that it is about.
#pragma once

#include <string>

namespace kernelfuse {

struct Place {
  /// Empty where there is no place.
  std::string file;
  /// 0 where there is none.
  unsigned line = 0, column = 0;

  bool operator==(const Place &) const = default;
  /// As in `model.mlir:12:8`.
  std::string describe() const {
    std::string text = file;
    if (line > 0)
      text += ":" + std::to_string(line) + (column > 0 ? ":" + std::to_string(column) : "");
    return text;
  }
};

struct Message {
  Place place;
  std::string text;
  /// A note adds to the error before it.
  bool isNote = false;

  /// As in `model.mlir:12:8: error: text`.
  std::string describe() const {
    return (place.file.empty() ? "" : place.describe() + ": ") + (isNote ? "note: " : "error: ") +
           text;
  }
};

} // namespace kernelfuse
