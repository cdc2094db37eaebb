// Chooses a variant for each member of each dispatch, and puts their launches in order.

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
                        Cohort &cohort, Selection &selection) {
  std::vector<int64_t> &bytes = selection.bytes;
  for (size_t i = 0; i < cohort.grids.size(); ++i) {
    const format::LaunchT &launch = *cohort.variant->launches[i];
    int64_t grid = values[launch.grid];
    if (grid < 0 || grid > std::numeric_limits<int32_t>::max() - cohort.grids[i])
      return invalidInput("kernel '", plan.kernels[launch.kernel]->name, "' would need ",
                          static_cast<uint64_t>(grid) + cohort.grids[i],
                          " blocks, and a grid holds 2^31 - 1; use smaller sizes");
    cohort.grids[i] += grid;
    for (uint32_t index : launch.allocations)
      if (plan.allocations[index]->kind == format::AllocationKind::State)
        selection.states.push_back(values[plan.allocations[index]->bytes]);
  }
  for (uint32_t index : cohort.variant->member_allocations) {
    int64_t earlier = cohort.members.empty() ? 0 : bytes[index];
    bytes[index] = alignScratch(earlier + alignScratch(values[plan.allocations[index]->bytes]));
  }
  cohort.members.push_back(member);
  return {};
}

/// A cohort's launches follow each other, and the cohorts of a dispatch are independent.
static void addNodes(const format::PlanT &plan, Selection &selection) {
  // For each dispatch, the nodes with which it ends. One with no launch ends as it begins.
  std::vector<std::vector<uint32_t>> ends(plan.dispatches.size());
  uint32_t next = 0;
  for (uint32_t dispatch = 0; dispatch < plan.dispatches.size(); ++dispatch) {
    std::vector<uint32_t> before;
    for (uint32_t earlier : plan.dispatches[dispatch]->after)
      before.insert(before.end(), ends[earlier].begin(), ends[earlier].end());
    sortDistinct(before);
    for (; next < selection.cohorts.size() && selection.cohorts[next].dispatchNumber == dispatch;
         ++next) {
      auto first = static_cast<uint32_t>(selection.nodes.size()), count = first;
      for (uint32_t i = 0; i < selection.cohorts[next].grids.size(); ++i)
        if (selection.cohorts[next].grids[i] > 0) {
          selection.nodes.push_back({next, i, count == first ? before : std::vector{count - 1}});
          ++count;
        }
      if (count > first)
        ends[dispatch].push_back(count - 1);
    }
    if (ends[dispatch].empty())
      ends[dispatch] = std::move(before);
  }
}

void sortDistinct(std::vector<uint32_t> &nodes) {
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
}

Result<Selection> selectVariants(const format::PlanT &plan, std::vector<int64_t> values,
                                 uint32_t mostBlocks) {
  auto fits = [&](const auto &launch) {
    return plan.kernels[launch->kernel]->cluster_blocks <= mostBlocks;
  };
  Selection selection;
  for (const auto &allocation : plan.allocations)
    selection.bytes.push_back(alignScratch(values[allocation->bytes]));

  for (uint32_t number = 0; number < plan.dispatches.size(); ++number) {
    const format::DispatchT *dispatch = plan.dispatches[number].get();
    std::vector<Cohort> cohorts(dispatch->variants.size());
    for (uint32_t member = 0; member < dispatch->members; ++member) {
      evaluateMember(plan, *dispatch, member, {}, values);
      auto variant = std::ranges::find_if(dispatch->variants, [&](const auto &each) {
        return values[each->guard] != 0 && std::ranges::all_of(each->launches, fits);
      });
      if (variant == dispatch->variants.end())
        return invalidInput("the plan of '", plan.name,
                            "' has no variant that fits; compile it again");
      Cohort &cohort = cohorts[variant - dispatch->variants.begin()];
      if (cohort.members.empty())
        cohort = {number,
                  dispatch,
                  variant->get(),
                  {},
                  std::vector<int64_t>((*variant)->launches.size())};
      KERNELFUSE_TRY(addMember(plan, values, member, cohort, selection));
    }
    for (Cohort &cohort : cohorts)
      if (!cohort.members.empty())
        selection.cohorts.push_back(std::move(cohort));
  }
  addNodes(plan, selection);
  return selection;
}

} // namespace kernelfuse
