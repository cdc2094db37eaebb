// The values that launches pass to their kernels, as parameters or in tables on the device.
#pragma once

#include "Selection.h"
#include "kernelfuse/Runtime/Device.h"

namespace kernelfuse {

/// The bytes of all the selection's argument tables.
int64_t getTableBytes(const format::PlanT &plan, const Selection &selection);

/// Gives each node's launch its values. The result is the bytes that belong at `tables`.
/// `values` has one for each of the plan's nodes, and `addresses` one for each allocation.
std::vector<char> passParameters(const format::PlanT &plan, const Selection &selection,
                                 std::vector<int64_t> values, std::vector<int64_t> addresses,
                                 void *tables, std::span<Launch> launches);

} // namespace kernelfuse
