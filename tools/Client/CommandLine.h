// The flags and the exit conventions that kernel-compile and kernel-run share.
#pragma once

#include "kernelfuse/Compiler/Program.h"

#include "llvm/Support/CommandLine.h"

namespace kernelfuse::tools {

/// The flags that `--help` shows first.
llvm::cl::OptionCategory &getMainCategory();

Result<CompileOptions> getCompileOptions();
/// The first flag that was given and that only compiling can obey, or empty.
std::string findCompileFlag();

/// Parses the command line and runs the tool. Gives the exit status.
int runTool(int argc, char **argv, const char *overview, Status (*tool)());

} // namespace kernelfuse::tools
