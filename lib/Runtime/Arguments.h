// The values that launches pass to their kernels, as parameters or in tables on the device.
#pragma once

#include "Scratch.h"

namespace kernelfuse {

/// The bytes of all the selection's argument tables.
int64_t getTableBytes(const format::PlanT &plan, const Selection &selection);

/// Gives the selection's launches their values, and the memory of their tables. That is written
/// here, once, so a graph needs no copy node and no host memory however often it is replayed.
Result<Memory> passArguments(Device &device, const format::PlanT &plan, const Selection &selection,
                             std::span<const Tensor> operands, const Scratch &scratch,
                             std::span<Launch> launches);

} // namespace kernelfuse
