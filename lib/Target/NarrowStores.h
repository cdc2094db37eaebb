// Works around a fault of ptxas with stores that are narrower than their registers.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace kernelfuse {

/// LLVM truncates a value by storing only the low bits of its register, as PTX allows. But if that
/// register was last written as a float, ptxas 13.0 converts the value to an integer instead. This
/// makes each such truncation an integer instruction of its own.
std::string truncateBeforeStores(llvm::StringRef ptx);

} // namespace kernelfuse
