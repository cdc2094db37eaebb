// Compute capabilities, as both the compiler and the runtime know them.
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

/// `sm_90` for `sm_90a` and `sm_90f`, which add features of their own.
inline std::string_view dropFeatureSuffix(std::string_view name) {
  return name.substr(0, name.size() - (name.ends_with('a') || name.ends_with('f')));
}

/// PTX serves every later GPU, but a cubin only those of its generation.
inline bool cubinRunsOn(int made, int gpu) { return made <= gpu && made / 10 == gpu / 10; }

} // namespace kernelfuse
