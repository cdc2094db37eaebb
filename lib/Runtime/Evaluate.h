// Evaluates a plan's nodes for one set of operands.
#pragma once

#include "kernelfuse/Runtime/Tensor.h"

namespace kernelfuse {

/// Allocations, and operands past the end of the list, read as 0, so that shapes can be inferred
/// before results exist, and variants chosen before scratch does.
std::vector<int64_t> evaluate(const format::PlanT &plan, std::span<const Tensor> operands);

/// Updates only these nodes.
void evaluateAgain(const format::PlanT &plan, std::span<const uint32_t> nodes,
                   std::span<const Tensor> operands, std::span<const int64_t> allocations,
                   std::span<int64_t> values);

/// Updates the dispatch's own nodes for one of its members.
void evaluateMember(const format::PlanT &plan, const format::DispatchT &dispatch, uint32_t member,
                    std::span<const int64_t> allocations, std::span<int64_t> values);

} // namespace kernelfuse
