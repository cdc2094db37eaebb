// How symbols and their signatures are compared and shown.

#include "kernelfuse/Link/Symbols.h"

#include "Names.h"
#include "kernelfuse/Support/Status.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Demangle/Demangle.h"

using namespace llvm;

namespace kernelfuse::link {

std::string Slot::describe() const {
  if (bytes == 0)
    return {};
  return concatenate(std::array{".b", ".u", ".f"}[static_cast<size_t>(kind)], 8 * bytes,
                     count ? concatenate("[", *count, "]") : "");
}

bool Signature::agreesWith(const Signature &other) const {
  if (!type.empty() && !other.type.empty())
    return type == other.type;
  return std::ranges::equal(slots, other.slots, &Slot::agreesWith);
}

std::string Signature::describeSlots() const {
  auto types = map_to_vector(slots, [](const Slot &slot) { return slot.describe(); });
  return "(" + join(drop_begin(types), ", ") + ") -> (" + types.front() + ")";
}

std::string quote(StringRef name) {
  std::string demangled = name.size() > longestDemangled ? name.str() : demangle(name);
  return demangled == name ? "'" + demangled + "'" : "'" + demangled + "' (" + name.str() + ")";
}

} // namespace kernelfuse::link
