// The flags by which kernels say that an assertion on their data has failed.

#include "kernelfuse/Runtime/Assertions.h"

#include "kernelfuse/Artifact/Artifact.h"

#include <algorithm>
#include <atomic>

namespace kernelfuse {

static std::span<uint8_t> getBytes(const AssertionFlags &flags) {
  return {static_cast<uint8_t *>(flags.memory.get()),
          flags.memory ? flags.plan->results.size() - countCallersResults(*flags.plan) : 0};
}

void AssertionFlags::place(std::span<Tensor> results) const {
  std::span<uint8_t> bytes = getBytes(*this);
  for (size_t i = 0; i < bytes.size() && results.size() == plan->results.size(); ++i)
    results.last(bytes.size())[i].data = &bytes[i];
}

Status AssertionFlags::take() const {
  std::span<uint8_t> bytes = getBytes(*this);
  Status first;
  for (size_t i = bytes.size(); i-- > 0;)
    if (std::atomic_ref flag(bytes[i]); flag.load() != 0 && flag.exchange(0) != 0) {
      const format::CheckT &check = *plan->results[countCallersResults(*plan) + i]->assertion;
      first = invalidInputAt({check.file, check.line, check.column}, "an assertion of '",
                             plan->name, "' failed: ", check.message);
    }
  return first;
}

void AssertionWatch::add(AssertionFlags flags) {
  std::scoped_lock lock(changing);
  // No binding, run or captured graph can set these any more.
  std::erase_if(all, [](const AssertionFlags &own) {
    return own.memory.use_count() == 1 &&
           std::ranges::count(getBytes(own), 0) == std::ssize(getBytes(own));
  });
  all.push_back(std::move(flags));
}

Status AssertionWatch::take() {
  std::scoped_lock lock(changing);
  for (const AssertionFlags &flags : all)
    KERNELFUSE_TRY(flags.take());
  return {};
}

} // namespace kernelfuse
