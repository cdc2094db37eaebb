// The values that launches pass to their kernels, as parameters or in tables on the device.

#include "Arguments.h"

#include "Evaluate.h"
#include "kernelfuse/Support/TableLayout.h"

#include <utility>

namespace kernelfuse {

static int64_t getTableBytes(const format::PlanT &plan, const Cohort &cohort, size_t number) {
  const format::LaunchT &launch = *cohort.variant->launches[number];
  uint32_t members = plan.kernels[launch.kernel]->table_members;
  if (members == 0 || cohort.grids[number] == 0)
    return 0;
  return table::getRowsOffset(members) +
         std::ssize(cohort.members) * std::ssize(launch.row) * table::valueBytes;
}

int64_t getTableBytes(const format::PlanT &plan, const Selection &selection) {
  int64_t bytes = 0;
  for (const Cohort &cohort : selection.cohorts)
    for (size_t i = 0; i < cohort.grids.size(); ++i)
      bytes += getTableBytes(plan, cohort, i);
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
  int64_t blocks = 0;
  for (uint32_t member : cohort.members) {
    evaluateMember(plan, *cohort.step, member, addresses, values);
    for (uint32_t index : own)
      addresses[index] += alignScratch(values[plan.allocations[index]->bytes]);
    if (values[launch.grid] == 0)
      continue;
    firstBlocks.push_back(
        static_cast<int32_t>(std::exchange(blocks, blocks + values[launch.grid])));
    for (uint32_t node : launch.row)
      rows.push_back(values[node]);
  }
  for (size_t i = 0; i < own.size(); ++i)
    addresses[own[i]] = firstAddresses[i];

  firstBlocks.resize(table::getListLength(cohort.step->members), table::absent);
  auto write = [](auto words, char *to) {
    std::ranges::copy(std::as_bytes(words), reinterpret_cast<std::byte *>(to));
  };
  write(std::span(firstBlocks), start);
  write(std::span(rows), start + table::getRowsOffset(cohort.step->members));
}

Result<Memory> passArguments(Device &device, const format::PlanT &plan, const Selection &selection,
                             std::span<const Tensor> operands, const Scratch &scratch,
                             std::span<Launch> launches) {
  std::vector<char> tables(getTableBytes(plan, selection));
  KERNELFUSE_LET(memory, device.allocate(tables.size()));
  std::vector<int64_t> addresses = scratch.addresses, values = evaluate(plan, operands, addresses);
  int64_t offset = 0;
  auto next = launches.begin();
  for (const Cohort &cohort : selection.cohorts)
    for (size_t i = 0; i < cohort.grids.size(); ++i) {
      if (cohort.grids[i] == 0)
        continue;
      const format::LaunchT &launch = *cohort.variant->launches[i];
      if (int64_t bytes = getTableBytes(plan, cohort, i); bytes > 0) {
        fillTable(plan, cohort, launch, addresses, values, &tables[offset]);
        next->values.push_back(reinterpret_cast<int64_t>(memory.get()) + offset);
        offset += bytes;
      }
      for (uint32_t node : launch.values)
        next->values.push_back(values[node]);
      ++next;
    }
  KERNELFUSE_TRY(device.upload(memory.get(), tables.data(), tables.size()));
  return memory;
}

} // namespace kernelfuse
