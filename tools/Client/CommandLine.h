// The flags and the exit conventions that kernel-compile and kernel-run share.
#pragma once

#include "kernelfuse/Files/Files.h"
#include "kernelfuse/kernelfuse.hpp"

#include "llvm/Support/CommandLine.h"

#include <list>

namespace kernelfuse::tools {

/// The flags that `--help` shows first.
llvm::cl::OptionCategory &getMainCategory();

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
