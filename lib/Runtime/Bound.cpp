// Checks operands against a plan, and chooses their launches.

#include "Bound.h"

#include "kernelfuse/Runtime/Overlap.h"

#include <cstring>

namespace kernelfuse {

static Status checkResults(const format::PlanT &plan, std::span<const Tensor> results,
                           std::span<const Shape> shapes) {
  KERNELFUSE_TRY(checkResultCount(plan, results.size()));
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor &given = results[i];
    ElementType type = plan.results[i]->type;
    if (given.type != type || given.shape != shapes[i])
      return invalidInput("result ", i, " of '", plan.name, "' is ", describe(type, shapes[i]),
                          ", but got ", describe(given.type, given.shape),
                          "; pass a tensor of that type");
  }
  return {};
}

static Status checkData(const format::PlanT &plan, size_t number, const Tensor &operand) {
  int bytes = getByteSize(operand.type);
  if (operand.strides.size() != operand.shape.size() || (!operand.data && !operand.isEmpty()))
    return invalidInput(describeOperand(plan, number),
                        " is incomplete; give it data, and one stride for each dimension");
  if (reinterpret_cast<uintptr_t>(operand.data) % bytes != 0)
    return invalidInput(describeOperand(plan, number),
                        " starts in the middle of an element; align it to ", bytes, " bytes");
  return {};
}

Result<Bound> Bound::create(const Executable &executable, std::vector<Tensor> arguments,
                            std::vector<Tensor> results) {
  const format::PlanT &plan = executable.getPlan();
  KERNELFUSE_LET(shapes, inferResultShapes(plan, arguments));
  KERNELFUSE_TRY(checkResults(plan, results, shapes));

  Bound bound{std::move(arguments), std::make_unique<std::vector<int64_t>>(plan.arguments.size())};
  std::ranges::move(results, std::back_inserter(bound.operands));
  for (size_t i = 0; i < bound.operands.size(); ++i) {
    Tensor &operand = bound.operands[i];
    if (i < plan.arguments.size() && plan.arguments[i]->scalar)
      operand.data = std::memcpy(&(*bound.scalars)[i], operand.data, getByteSize(operand.type));
    KERNELFUSE_TRY(checkData(plan, i, operand));
  }
  KERNELFUSE_TRY(checkOverlaps(plan, bound.operands));
  if (executable.getInterpreter())
    return bound;

  KERNELFUSE_LET(selection, selectVariants(plan, bound.operands));
  KERNELFUSE_LET(layout, layOutScratch(plan, selection));
  for (const Node &node : selection.nodes) {
    uint32_t index = selection.getLaunch(node).kernel;
    KERNELFUSE_LET(kernel, executable.getKernel(index));
    auto grid = static_cast<uint32_t>(selection.cohorts[node.cohort].grids[node.number]);
    bound.launches.push_back({kernel, plan.kernels[index].get(), grid, {}, node.after});
  }
  bound.selection = std::move(selection);
  bound.layout = std::move(layout);
  return bound;
}

} // namespace kernelfuse
