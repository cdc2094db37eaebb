// Decides which results can be written over their arguments, with no temporary in between.
#pragma once

#include "Grouping.h"

namespace kernelfuse::fusion {

/// `aliases` holds each argument's result, or -1. Gives the results that might be written before
/// their argument's last read. The others' accesses are marked, and their stores put after the
/// loads.
llvm::SmallVector<unsigned> orderInPlaceAccesses(Grouping &grouping,
                                                 llvm::ArrayRef<int64_t> aliases);

} // namespace kernelfuse::fusion
