// The flags and the exit conventions that kernel-compile and kernel-run share.
#pragma once

#include "kernelfuse/Files/Files.h"
#include "kernelfuse/kernelfuse.hpp"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"

#include <list>

namespace kernelfuse::tools {

/// The flags that `--help` shows first.
llvm::cl::OptionCategory &getMainCategory();

/// A flag with named values. Unlike LLVM's own parser, it lists them when it refuses one.
template <typename Enum>
struct ChoiceParser : llvm::cl::parser<Enum> {
  using llvm::cl::parser<Enum>::parser;
  bool parse(llvm::cl::Option &flag, llvm::StringRef name, llvm::StringRef given, Enum &value) {
    if (this->findOption(given) < this->getNumOptions())
      return llvm::cl::parser<Enum>::parse(flag, name, given, value);
    llvm::SmallVector<llvm::StringRef> names;
    for (unsigned i = 0; i < this->getNumOptions(); ++i)
      if (!this->getOption(i).empty())
        names.push_back(this->getOption(i));
    return flag.error("'" + given + "' is not known; use one of " + llvm::join(names, ", "));
  }
};
template <typename Enum>
using ChoiceFlag = llvm::cl::opt<Enum, false, ChoiceParser<Enum>>;

/// Reads the one FILE of the command line.
Result<File> readInputFile();
const std::string &getInputPath();

inline KfFile view(const File &file) {
  return {file.name.c_str(), file.contents.data(), file.contents.size()};
}

/// What the flags ask of the compiler, with the text and files that `options` points to.
struct CompileFlags {
  KfCompileOptions options = kf::defaults<KfCompileOptions>();
  std::string architectures, tuning;
  std::list<File> files;
  std::vector<KfFile> libraries;
};
Result<std::unique_ptr<CompileFlags>> readCompileFlags();

/// The first flag that was given and that only compiling can obey, or empty.
std::string findCompileFlag();

/// Parses the command line and runs the tool, which may also throw a kf::Error. Gives the exit
/// status.
int runTool(int argc, char **argv, const char *overview, Status (*tool)());

} // namespace kernelfuse::tools
