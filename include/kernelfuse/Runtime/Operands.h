// Checks operands against a plan, and infers the shapes of its results.
#pragma once

#include "kernelfuse/Runtime/Tensor.h"

namespace kernelfuse {

/// Checks the arguments, and gives the shape of each result. It reads the data of scalars alone.
Result<std::vector<Shape>> inferResultShapes(const format::PlanT &plan,
                                             std::span<const Tensor> arguments);

Status checkArgumentCount(const format::PlanT &plan, size_t count);
/// Of those that a caller gives, which the flags of assertions are not.
Status checkResultCount(const format::PlanT &plan, size_t count);

Status checkResults(const format::PlanT &plan, std::span<const Tensor> results,
                    std::span<const Shape> shapes);
/// Operands are numbered with the arguments first.
Status checkData(const format::PlanT &plan, size_t number, const Tensor &operand);

struct ChosenLaunch {
  /// Its place in the plan.
  uint32_t dispatch, variant, launch;
  uint32_t kernel;
  size_t members;
  /// The first member's parameters, and then its row of the table. Temporaries are at address 0.
  std::vector<int64_t> values;
};

/// The launches that the operands take, on a GPU with room for any cluster.
Result<std::vector<ChosenLaunch>> findChosenLaunches(const format::PlanT &plan,
                                                     std::span<const Tensor> arguments,
                                                     std::span<const Tensor> results);

/// As in `argument 0 of 'main'`.
std::string describeOperand(const format::PlanT &plan, size_t operand);

} // namespace kernelfuse
