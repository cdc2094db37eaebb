// A file's name and bytes, as the compiler takes programs and libraries.
#pragma once

#include <string>

namespace kernelfuse {

struct File {
  /// For messages.
  std::string name;
  std::string contents;
};

} // namespace kernelfuse
