// The logs of NVIDIA's assemblers.
#pragma once

#include "kernelfuse/Support/Status.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

namespace kernelfuse {

/// The lines of a log. Those that have a line of PTX are placed in `file`.
inline std::vector<Message> readLog(llvm::StringRef log, const std::string &file) {
  llvm::Regex located("^ptxas .*, line ([0-9]+); (error|fatal) *: (.*)$");
  std::vector<Message> messages;
  for (llvm::StringRef line : llvm::split(log.trim(), '\n')) {
    llvm::SmallVector<llvm::StringRef> parts;
    if (unsigned number = 0; located.match(line, &parts) && llvm::to_integer(parts[1], number))
      messages.push_back({{file, number}, parts[3].str()});
    else if (!line.starts_with("ERROR") || messages.empty())
      messages.push_back(makeNote(line.str()));
  }
  return messages;
}

} // namespace kernelfuse
