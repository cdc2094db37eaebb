// Evaluates a plan's nodes for one set of operands.

#include "Evaluate.h"

#include <cstring>

namespace kernelfuse {

using format::Opcode;

/// The stride of a dimension of size 1 means nothing, so it is given the value that lets guards
/// merge the dimension with its neighbour.
static int64_t getStride(const Tensor &tensor, size_t dimension) {
  if (tensor.shape[dimension] != 1)
    return tensor.strides[dimension];
  for (size_t d = dimension + 1; d < tensor.shape.size(); ++d)
    if (tensor.shape[d] != 1)
      return static_cast<int64_t>(static_cast<uint64_t>(tensor.strides[d]) * tensor.shape[d]);
  return 1;
}

static int64_t query(const format::Node &node, const Tensor &tensor) {
  if (node.opcode() == Opcode::Size)
    return tensor.shape[node.b()];
  if (node.opcode() == Opcode::Stride)
    return getStride(tensor, node.b());
  if (node.opcode() == Opcode::Address)
    return reinterpret_cast<int64_t>(tensor.data);
  int64_t bits = 0;
  std::memcpy(&bits, tensor.data, getByteSize(tensor.type));
  return tensor.type == ElementType::I1 ? bits != 0 : bits;
}

static uint64_t compute(const format::Node &node, std::span<const int64_t> values) {
  int64_t a = values[node.a()], b = values[node.b()];
  uint64_t ua = a, ub = b;
  switch (node.opcode()) {
  case Opcode::SignExtend:
    return static_cast<int64_t>(ua << (64 - node.immediate())) >> (64 - node.immediate());
  case Opcode::ZeroExtend:
    return ua << (64 - node.immediate()) >> (64 - node.immediate());
  case Opcode::Add:
    return ua + ub;
  case Opcode::Sub:
    return ua - ub;
  case Opcode::Mul:
    return ua * ub;
  case Opcode::Div:
    if (b == -1)
      return -ua;
    return b == 0 ? 0 : a / b;
  case Opcode::Rem:
    return b == 0 || b == -1 ? 0 : a % b;
  case Opcode::DivUnsigned:
    return b == 0 ? 0 : ua / ub;
  case Opcode::RemUnsigned:
    return b == 0 ? 0 : ua % ub;
  case Opcode::And:
    return ua & ub;
  case Opcode::Or:
    return ua | ub;
  case Opcode::Xor:
    return ua ^ ub;
  case Opcode::ShiftLeft:
    return ua << (ub % 64);
  case Opcode::ShiftRight:
    return a >> (ub % 64);
  case Opcode::ShiftRightUnsigned:
    return ua >> (ub % 64);
  case Opcode::Equal:
    return a == b;
  case Opcode::Less:
    return a < b;
  case Opcode::LessUnsigned:
    return ua < ub;
  default:
    return a != 0 ? b : values[node.c()];
  }
}

static int64_t evaluateNode(const format::Node &node, std::span<const Tensor> operands,
                            std::span<const int64_t> allocations, std::span<const int64_t> values) {
  if (node.opcode() == Opcode::Constant)
    return node.immediate();
  if (node.opcode() < Opcode::Allocation)
    return node.a() < operands.size() ? query(node, operands[node.a()]) : 0;
  if (node.opcode() == Opcode::Allocation)
    return node.a() < allocations.size() ? allocations[node.a()] : 0;
  return node.opcode() == Opcode::Member ? 0 : static_cast<int64_t>(compute(node, values));
}

std::vector<int64_t> evaluate(const format::PlanT &plan, std::span<const Tensor> operands) {
  std::vector<int64_t> values(plan.nodes.size());
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = evaluateNode(plan.nodes[i], operands, {}, values);
  return values;
}

void evaluateAgain(const format::PlanT &plan, std::span<const uint32_t> nodes,
                   std::span<const Tensor> operands, std::span<const int64_t> allocations,
                   std::span<int64_t> values) {
  for (uint32_t i : nodes)
    values[i] = evaluateNode(plan.nodes[i], operands, allocations, values);
}

void evaluateMember(const format::PlanT &plan, const format::DispatchT &dispatch, uint32_t member,
                    std::span<const int64_t> allocations, std::span<int64_t> values) {
  size_t first = dispatch.member_values.size() / dispatch.members * member;
  for (uint32_t i = dispatch.first_node; i < dispatch.end_node; ++i) {
    const format::Node &node = plan.nodes[i];
    values[i] = node.opcode() == Opcode::Member ? values[dispatch.member_values[first + node.a()]]
                                                : evaluateNode(node, {}, allocations, values);
  }
}

} // namespace kernelfuse
