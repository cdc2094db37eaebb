// The programs that the options `gradient` and `mappedArguments` ask for in place of the user's.
#pragma once

#include "kernelfuse/Compiler/Program.h"

namespace kernelfuse {

struct DerivedProgram {
  /// Its only public function is the derived one.
  File source;
  /// For a split gradient, what is kept and what is computed again.
  std::string explanation;
};

Result<DerivedProgram> deriveGradient(const File &source, const CompileOptions &options);
Result<DerivedProgram> deriveMapped(const File &source, const CompileOptions &options);

} // namespace kernelfuse
