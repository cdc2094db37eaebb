// Checks operands against a plan, and infers the shapes of its results.
#pragma once

#include "kernelfuse/Runtime/Tensor.h"

namespace kernelfuse {

/// Checks the arguments, and gives the shape of each result. It reads the data of scalars alone.
Result<std::vector<Shape>> inferResultShapes(const format::PlanT &plan,
                                             std::span<const Tensor> arguments);

Status checkArgumentCount(const format::PlanT &plan, size_t count);
Status checkResultCount(const format::PlanT &plan, size_t count);

Status checkResults(const format::PlanT &plan, std::span<const Tensor> results,
                    std::span<const Shape> shapes);
/// Operands are numbered with the arguments first.
Status checkData(const format::PlanT &plan, size_t number, const Tensor &operand);

/// The kernels that the operands take, on a GPU with room for any cluster.
Result<std::vector<uint32_t>> findChosenKernels(const format::PlanT &plan,
                                                std::span<const Tensor> arguments,
                                                std::span<const Tensor> results);

/// As in `argument 0 of 'main'`.
std::string describeOperand(const format::PlanT &plan, size_t operand);

} // namespace kernelfuse
