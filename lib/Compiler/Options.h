// Reads and checks the options that are text.
#pragma once

#include "kernelfuse/Compiler/Program.h"
#include "kernelfuse/Dialect/Plan/Transforms/Tuning.h"

namespace kernelfuse {

/// Each once, oldest first. With none stated, there is one that is empty.
Result<std::vector<std::string>> parseArchitectures(const CompileOptions &options);

Result<Tuning> parseTuning(const CompileOptions &options);

} // namespace kernelfuse
