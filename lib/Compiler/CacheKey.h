// What the cache knows a compilation by.
#pragma once

#include "kernelfuse/Compiler/Program.h"
#include "kernelfuse/Target/InstructionSet.h"

namespace kernelfuse {

/// A digest of all that affects the output: the program, the options and libraries, this very build
/// of the compiler, and the libdevice and nvJitLink that it finds.
std::string getCacheKey(const File &source, const CompileOptions &options,
                        const InstructionSet *cpu);

} // namespace kernelfuse
