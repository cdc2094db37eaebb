// Reads files, and writes them whole or not at all.
#pragma once

#include "kernelfuse/Support/File.h"
#include "kernelfuse/Support/Status.h"

#include <string_view>
#include <vector>

namespace kernelfuse {

/// `-` is standard input.
Result<File> readFile(const std::string &path);

class Outputs {
public:
  Outputs() = default;
  Outputs(const Outputs &) = delete;
  Outputs &operator=(const Outputs &) = delete;
  /// Removes what was not committed.
  ~Outputs();

  /// Writes the parts to a temporary file beside `path`. `-` is standard output.
  Status add(const std::string &path, std::initializer_list<std::string_view> parts);
  Status commit();

private:
  struct Pending {
    std::string path;
    /// Empty for a device or a pipe, which cannot be replaced. Its contents wait here instead.
    std::string temporary, contents;
  };
  std::vector<Pending> pending;
};

} // namespace kernelfuse
