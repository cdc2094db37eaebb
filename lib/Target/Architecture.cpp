// The table of architectures.

#include "kernelfuse/Target/Architecture.h"

#include "kernelfuse/Support/Capability.h"

#include <algorithm>
#include <array>
#include <ranges>

namespace kernelfuse {

static constexpr auto architectures = std::to_array<Architecture>({
    {75, 63, 72, false},
    {80, 70, 108, false},
    {86, 71, 84, false},
    {87, 74, 16, false},
    {88, 90, 12, false},
    {89, 78, 142, false},
    {90, 80, 132, true, true},
    {100, 86, 148, true, true},
    {103, 88, 160, true, true},
    {110, 90, 20, true},
    {120, 87, 170, true},
    {121, 88, 48, true},
});

static_assert(architectures.front().capability == oldestCapability);

int Architecture::getPtxVersion(int64_t parameterBytes) const {
  constexpr int64_t olderLimit = 4096;
  return std::max(ptxVersion, parameterBytes > olderLimit ? 81 : 0);
}

int64_t getParameterLimit(int ptxVersion, int capability) {
  if (ptxVersion < 15)
    return 256;
  return ptxVersion < 81 || capability < 70 ? 4352 : maxParameterBytes;
}

const Architecture &Architecture::getOldest() { return architectures.front(); }

Result<const Architecture *> Architecture::find(std::string_view name) {
  std::string known;
  for (const Architecture &architecture : architectures) {
    if (architecture.getName() == name)
      return &architecture;
    known += (known.empty() ? "" : ", ") + architecture.getName();
  }
  return invalidInput("unknown architecture '", name, "'; use one of ", known);
}

const Architecture &Architecture::getForGpu(int capability) {
  for (const Architecture &architecture : std::views::reverse(architectures))
    if (architecture.capability <= capability)
      return architecture;
  return getOldest();
}

Result<int64_t> resolveBudget(int64_t requested) {
  if (requested < 0 || requested > maxParameterBytes)
    return invalidInput("the parameter budget is ", requested,
                        " bytes; give 1 to the target's limit of ", maxParameterBytes);
  return requested == 0 ? maxParameterBytes : requested;
}

} // namespace kernelfuse
