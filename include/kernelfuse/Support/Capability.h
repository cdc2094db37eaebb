// The compute capability in an architecture's name.
#pragma once

#include <charconv>
#include <string_view>

namespace kernelfuse {

constexpr int oldestCapability = 75;

/// 90 for `sm_90` and for `sm_90a`. 0 for any other kind of name.
inline int parseCapability(std::string_view name) {
  int capability = 0;
  if (name.starts_with("sm_"))
    std::from_chars(name.data() + 3, name.data() + name.size(), capability);
  return capability;
}

} // namespace kernelfuse
