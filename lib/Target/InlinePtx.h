// Writes as inline PTX what the back end would drop or refuse.
#pragma once

#include "llvm/IR/Module.h"

namespace kernelfuse {

void useInlinePtx(llvm::Module &module);

} // namespace kernelfuse
