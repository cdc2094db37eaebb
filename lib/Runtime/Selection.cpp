// Chooses a variant for each member of each step.

#include "Selection.h"

#include "Evaluate.h"

#include <algorithm>
#include <limits>

namespace kernelfuse {

int64_t alignScratch(int64_t bytes) {
  if (bytes < 0 || bytes > maxScratchBytes)
    return maxScratchBytes + scratchAlignment;
  return (bytes + scratchAlignment - 1) / scratchAlignment * scratchAlignment;
}

static Status addMember(const format::PlanT &plan, std::span<const int64_t> values, uint32_t member,
                        Cohort &cohort, std::span<int64_t> bytes) {
  for (size_t i = 0; i < cohort.grids.size(); ++i) {
    const format::LaunchT &launch = *cohort.variant->launches[i];
    int64_t grid = values[launch.grid];
    if (grid < 0 || grid > std::numeric_limits<int32_t>::max() - cohort.grids[i])
      return invalidInput("kernel '", plan.kernels[launch.kernel]->name, "' would need ",
                          static_cast<uint64_t>(grid) + cohort.grids[i],
                          " blocks, and a grid holds 2^31 - 1; use smaller sizes");
    cohort.grids[i] += grid;
  }
  for (uint32_t index : cohort.variant->member_allocations) {
    int64_t earlier = cohort.members.empty() ? 0 : bytes[index];
    bytes[index] = alignScratch(earlier + alignScratch(values[plan.allocations[index]->bytes]));
  }
  cohort.members.push_back(member);
  return {};
}

Result<Selection> selectVariants(const format::PlanT &plan, std::span<const Tensor> operands) {
  std::vector<int64_t> values = evaluate(plan, operands);
  Selection selection;
  for (const auto &allocation : plan.allocations)
    selection.bytes.push_back(alignScratch(values[allocation->bytes]));

  for (const auto &step : plan.steps) {
    std::vector<Cohort> cohorts;
    for (const auto &variant : step->variants)
      cohorts.push_back(
          {step.get(), variant.get(), {}, std::vector<int64_t>(variant->launches.size())});
    for (uint32_t member = 0; member < step->members; ++member) {
      evaluateMember(plan, *step, member, {}, values);
      auto cohort = std::ranges::find_if(
          cohorts, [&](const Cohort &each) { return values[each.variant->guard] != 0; });
      if (cohort == cohorts.end())
        return invalidInput("the plan of '", plan.name,
                            "' has no variant that fits; compile it again");
      KERNELFUSE_TRY(addMember(plan, values, member, *cohort, selection.bytes));
    }
    for (Cohort &cohort : cohorts)
      if (!cohort.members.empty())
        selection.cohorts.push_back(std::move(cohort));
  }
  return selection;
}

} // namespace kernelfuse
