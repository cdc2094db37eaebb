// Whether a plan from a file is safe to evaluate.

#include "kernelfuse/Artifact/Soundness.h"

#include "kernelfuse/Support/Limits.h"

#include <algorithm>

namespace kernelfuse {

using namespace format;

static bool allBelow(const std::vector<uint32_t> &indices, size_t limit) {
  return std::ranges::all_of(indices, [&](uint32_t index) { return index < limit; });
}

static bool isSound(const Node &node, size_t position, const PlanT &plan) {
  size_t arguments = plan.arguments.size();
  if (node.opcode() == Opcode::Constant || node.opcode() == Opcode::Member)
    return true;
  if (node.opcode() == Opcode::Allocation)
    return node.a() < plan.allocations.size();
  if (node.opcode() < Opcode::Allocation) {
    if (node.a() >= arguments + plan.results.size())
      return false;
    const OperandT &operand =
        node.a() < arguments ? *plan.arguments[node.a()] : *plan.results[node.a() - arguments];
    if (node.opcode() == Opcode::Scalar)
      return node.a() < arguments && operand.scalar;
    return node.opcode() == Opcode::Address || node.b() < operand.shape.size();
  }
  if (node.opcode() <= Opcode::ZeroExtend && (node.immediate() < 1 || node.immediate() > 64))
    return false;
  return node.opcode() <= Opcode::MAX && std::max({node.a(), node.b(), node.c()}) < position;
}

static bool isSound(const LaunchT &launch, const DispatchT &dispatch, const PlanT &plan) {
  if (launch.kernel >= plan.kernels.size())
    return false;
  const KernelT &kernel = *plan.kernels[launch.kernel];
  size_t nodes = plan.nodes.size();
  return launch.grid < nodes && std::max(kernel.table_members, 1U) == dispatch.members &&
         launch.values.size() + (kernel.table_members > 0) == kernel.parameters.size() &&
         allBelow(launch.values, nodes) && allBelow(launch.row, nodes) &&
         allBelow(launch.allocations, plan.allocations.size());
}

static bool isSound(const DispatchT &dispatch, const PlanT &plan) {
  size_t nodes = plan.nodes.size(), allocations = plan.allocations.size();
  if (dispatch.members == 0 ||
      dispatch.members > std::max<size_t>(dispatch.member_values.size(), 1) ||
      dispatch.end_node > nodes)
    return false;
  bool sound =
      allBelow(dispatch.member_values, nodes) && allBelow(dispatch.allocations, allocations);
  for (uint32_t i = dispatch.first_node; i < dispatch.end_node; ++i)
    sound &= plan.nodes[i].opcode() != Opcode::Member ||
             plan.nodes[i].a() < dispatch.member_values.size() / dispatch.members;
  for (const auto &variant : dispatch.variants) {
    sound &= variant->guard < nodes && allBelow(variant->member_allocations, allocations);
    for (const auto &launch : variant->launches)
      sound &= isSound(*launch, dispatch, plan);
  }
  return sound;
}

static bool isSound(const OperandT &operand) {
  return operand.type <= ElementType::MAX && std::ssize(operand.shape) <= maxRank &&
         (!operand.scalar || operand.shape.empty());
}

bool isSound(const PlanT &plan) {
  size_t nodes = plan.nodes.size();
  bool sound = true;
  for (size_t i = 0; i < nodes; ++i)
    sound &= isSound(plan.nodes[i], i, plan);
  for (const auto &argument : plan.arguments)
    sound &= isSound(*argument) && !argument->assertion && argument->alias >= -1 &&
             argument->alias < std::ssize(plan.results);
  for (const auto &result : plan.results)
    sound &= isSound(*result) && result->sizes.size() == result->shape.size() &&
             allBelow(result->sizes, nodes);
  for (bool hasFlags = false; const auto &result : plan.results) {
    sound &= result->assertion
                 ? result->type == ElementType::I8 && result->shape == std::vector<int64_t>{1}
                 : !hasFlags;
    hasFlags |= result->assertion != nullptr;
  }
  for (const auto &check : plan.checks)
    sound &= check->condition < nodes && allBelow(check->values, nodes);
  for (const auto &allocation : plan.allocations)
    sound &= allocation->bytes < nodes && allocation->kind <= AllocationKind::MAX;
  for (size_t i = 0; i < plan.dispatches.size(); ++i)
    sound &= isSound(*plan.dispatches[i], plan) && allBelow(plan.dispatches[i]->after, i);
  return sound;
}

bool haveSameSignature(const PlanT &one, const PlanT &other) {
  auto isSame = [](const auto &left, const auto &right) {
    return left->type == right->type && left->shape == right->shape &&
           left->scalar == right->scalar && !left->assertion == !right->assertion;
  };
  return std::ranges::equal(one.arguments, other.arguments, isSame) &&
         std::ranges::equal(one.results, other.results, isSame);
}

} // namespace kernelfuse
