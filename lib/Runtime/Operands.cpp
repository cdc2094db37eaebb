// Checks operands against a plan, and infers the shapes of its results.

#include "kernelfuse/Runtime/Operands.h"

#include "Evaluate.h"
#include "kernelfuse/Artifact/Artifact.h"

#include <algorithm>

namespace kernelfuse {

std::string describeOperand(const format::PlanT &plan, size_t operand) {
  bool isArgument = operand < plan.arguments.size();
  return concatenate(isArgument ? "argument " : "result ",
                     isArgument ? operand : operand - plan.arguments.size(), " of '", plan.name,
                     "'");
}

static Status refuseIncomplete(const format::PlanT &plan, size_t number) {
  return invalidInput(describeOperand(plan, number),
                      " is incomplete; give it data, and one stride for each dimension");
}

Status checkArgumentCount(const format::PlanT &plan, size_t count) {
  if (count != plan.arguments.size())
    return invalidInput("'", plan.name, "' takes ", plan.arguments.size(), " argument(s), but got ",
                        count, "; give one value for each");
  return {};
}

static Status checkArguments(const format::PlanT &plan, std::span<const Tensor> arguments) {
  KERNELFUSE_TRY(checkArgumentCount(plan, arguments.size()));
  for (size_t i = 0; i < arguments.size(); ++i) {
    const format::OperandT &wanted = *plan.arguments[i];
    const Tensor &given = arguments[i];
    auto fits = [](int64_t want, int64_t size) { return size >= 0 && (want < 0 || want == size); };
    if (given.type != wanted.type || !std::ranges::equal(wanted.shape, given.shape, fits))
      return invalidInput(describeOperand(plan, i), " is ", describe(given.type, given.shape),
                          ", but the program takes ", describe(wanted.type, wanted.shape),
                          "; pass a value of that type");
    KERNELFUSE_TRY(countElements(given.shape).getStatus());
    if (given.strides.size() != given.shape.size() || (wanted.scalar && !given.data))
      return refuseIncomplete(plan, i);
  }
  return {};
}

static Status expectResults(const format::PlanT &plan, size_t wanted, size_t count) {
  if (count != wanted)
    return invalidInput("'", plan.name, "' has ", wanted, " result(s), but got ", count,
                        "; give one tensor for each");
  return {};
}

Status checkResultCount(const format::PlanT &plan, size_t count) {
  return expectResults(plan, countCallersResults(plan), count);
}

static Status explainFailure(const format::CheckT &check, std::span<const int64_t> values) {
  std::string text = check.message;
  for (uint32_t node : check.values)
    if (size_t at = text.find("{}"); at != std::string::npos)
      text.replace(at, 2, std::to_string(values[node]));
  return invalidInputAt({check.file, check.line, check.column}, text);
}

Result<std::vector<Shape>> inferResultShapes(const format::PlanT &plan,
                                             std::span<const Tensor> arguments) {
  KERNELFUSE_TRY(checkArguments(plan, arguments));
  std::vector<int64_t> values = evaluate(plan, arguments);
  for (const auto &check : plan.checks)
    if (values[check->condition] == 0)
      return explainFailure(*check, values);
  std::vector<Shape> shapes;
  for (const auto &result : plan.results) {
    Shape &shape = shapes.emplace_back();
    for (uint32_t node : result->sizes)
      shape.push_back(values[node]);
    KERNELFUSE_TRY(countElements(shape).getStatus());
  }
  return shapes;
}

Status checkResults(const format::PlanT &plan, std::span<const Tensor> results,
                    std::span<const Shape> shapes) {
  KERNELFUSE_TRY(expectResults(plan, plan.results.size(), results.size()));
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor &given = results[i];
    ElementType type = plan.results[i]->type;
    if (given.type != type || given.shape != shapes[i])
      return invalidInput(describeOperand(plan, plan.arguments.size() + i), " is ",
                          describe(type, shapes[i]), ", but got ",
                          describe(given.type, given.shape), "; pass a tensor of that type");
  }
  return {};
}

Status checkData(const format::PlanT &plan, size_t number, const Tensor &operand) {
  int bytes = getByteSize(operand.type);
  if (operand.strides.size() != operand.shape.size() || (!operand.data && !operand.isEmpty()))
    return refuseIncomplete(plan, number);
  if (reinterpret_cast<uintptr_t>(operand.data) % bytes != 0)
    return invalidInput(describeOperand(plan, number),
                        " starts in the middle of an element; align it to ", bytes, " bytes");
  return {};
}

} // namespace kernelfuse
