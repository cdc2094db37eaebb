// Keeps LLVM from ending the process over IR that it cannot handle.
#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"

#include <optional>
#include <string>

namespace kernelfuse {

/// Runs `work`, and gives the message if LLVM reports a fatal error. The work is then abandoned
/// with no unwinding, so all that it was changing must be leaked.
std::optional<std::string> catchFatalError(llvm::function_ref<void()> work);

} // namespace kernelfuse
