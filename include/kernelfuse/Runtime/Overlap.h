// Refuses bindings in which a result shares memory that it must not.
#pragma once

#include "kernelfuse/Runtime/Tensor.h"

namespace kernelfuse {

/// `operands` are the arguments and then the results. A result may overlap nothing, itself
/// included, except as the identical view of an argument that declares it with `kernel.alias`.
Status checkOverlaps(const format::PlanT &plan, std::span<const Tensor> operands);

/// The caller's memory for temporaries may overlap no operand.
Status checkTemporaries(const format::PlanT &plan, std::span<const Tensor> operands,
                        const Tensor &temporaries);

} // namespace kernelfuse
