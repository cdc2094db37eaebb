// The values that launches pass to their kernels, as parameters or in tables on the device.

#include "Parameters.h"

#include "Evaluate.h"
#include "kernelfuse/Support/TableLayout.h"

#include <utility>

namespace kernelfuse {

static int64_t getTableBytes(const format::PlanT &plan, const Selection &selection,
                             const LaunchNode &node) {
  const format::LaunchT &launch = selection.getLaunch(node);
  uint32_t members = plan.kernels[launch.kernel]->table_members;
  if (members == 0)
    return 0;
  return table::getRowsOffset(members) + std::ssize(selection.cohorts[node.cohort].members) *
                                             std::ssize(launch.row) * table::valueBytes;
}

int64_t getTableBytes(const format::PlanT &plan, const Selection &selection) {
  int64_t bytes = 0;
  for (const LaunchNode &node : selection.nodes)
    bytes += getTableBytes(plan, selection, node);
  return bytes;
}

/// Writes the table of one of the cohort's launches. `addresses` ends as it began.
static void fillTable(const format::PlanT &plan, const Cohort &cohort,
                      const format::LaunchT &launch, std::span<int64_t> addresses,
                      std::span<int64_t> values, char *start) {
  const std::vector<uint32_t> &own = cohort.variant->member_allocations;
  std::vector<int64_t> firstAddresses(own.size()), rows;
  std::ranges::transform(own, firstAddresses.begin(),
                         [&](uint32_t index) { return addresses[index]; });
  std::vector<int32_t> firstBlocks;
  uint64_t blocks = 0;
  for (uint32_t member : cohort.members) {
    evaluateMember(plan, *cohort.dispatch, member, addresses, values);
    for (uint32_t index : own)
      addresses[index] = static_cast<int64_t>(static_cast<uint64_t>(addresses[index]) +
                                              alignScratch(values[plan.allocations[index]->bytes]));
    if (values[launch.grid] == 0)
      continue;
    firstBlocks.push_back(
        static_cast<int32_t>(std::exchange(blocks, blocks + values[launch.grid])));
    for (uint32_t node : launch.row)
      rows.push_back(values[node]);
  }
  for (size_t i = 0; i < own.size(); ++i)
    addresses[own[i]] = firstAddresses[i];

  firstBlocks.resize(table::getListLength(cohort.dispatch->members), table::absent);
  auto write = [](auto words, char *to) {
    std::ranges::copy(std::as_bytes(words), reinterpret_cast<std::byte *>(to));
  };
  write(std::span(firstBlocks), start);
  write(std::span(rows), start + table::getRowsOffset(cohort.dispatch->members));
}

std::vector<char> passParameters(const format::PlanT &plan, const Selection &selection,
                                 std::vector<int64_t> values, std::vector<int64_t> addresses,
                                 void *tables, std::span<Launch> launches) {
  std::vector<char> contents(getTableBytes(plan, selection));
  int64_t offset = 0;
  for (size_t i = 0; i < launches.size(); ++i) {
    const LaunchNode &node = selection.nodes[i];
    const format::LaunchT &launch = selection.getLaunch(node);
    launches[i].values.reserve(launch.values.size() + 1);
    if (int64_t bytes = getTableBytes(plan, selection, node); bytes > 0) {
      fillTable(plan, selection.cohorts[node.cohort], launch, addresses, values, &contents[offset]);
      launches[i].values.push_back(reinterpret_cast<int64_t>(tables) + offset);
      offset += bytes;
    }
    for (uint32_t value : launch.values)
      launches[i].values.push_back(values[value]);
  }
  return contents;
}

} // namespace kernelfuse
