// The marks with which users' editors start a file.
#pragma once

#include <string_view>

namespace kernelfuse {

constexpr std::string_view byteOrderMark = "\xEF\xBB\xBF";

inline bool isUtf16(std::string_view text) {
  return text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF");
}

constexpr const char *utf16Refusal = "this file is UTF-16; save it as UTF-8";

} // namespace kernelfuse
