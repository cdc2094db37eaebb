// The logs of NVIDIA's assemblers.
#pragma once

#include "kernelfuse/Support/Status.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

namespace kernelfuse {

/// The lines of a log, as diagnostics, each after a newline. Those that have a line of PTX are
/// placed in `file`.
inline std::string describeLog(llvm::StringRef log, const std::string &file) {
  llvm::Regex located("^ptxas .*, line ([0-9]+); (error|fatal) *: (.*)$");
  std::string text;
  for (llvm::StringRef line : llvm::split(log.trim(), '\n')) {
    llvm::SmallVector<llvm::StringRef> parts;
    if (located.match(line, &parts))
      text += concatenate("\n", file, ":", parts[1].str(), ": error: ", parts[3].str());
    else if (!line.starts_with("ERROR") || text.empty())
      text += "\nnote: " + line.str();
  }
  return text;
}

} // namespace kernelfuse
