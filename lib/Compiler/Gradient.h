// The program that the option `gradient` asks for in place of the user's.
#pragma once

#include "kernelfuse/Compiler/Program.h"

namespace kernelfuse {

struct DerivedProgram {
  /// Its only public function is the derivative.
  File source;
  /// For a split gradient, what is kept and what is computed again.
  std::string explanation;
};

Result<DerivedProgram> deriveProgram(const File &source, const CompileOptions &options);

} // namespace kernelfuse
