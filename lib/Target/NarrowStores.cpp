// Works around a fault of ptxas with stores that are narrower than their registers.

#include "NarrowStores.h"

#include "kernelfuse/Support/Status.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

using namespace llvm;

namespace kernelfuse {

/// From the names that LLVM gives registers. 0 for anything else.
static int getRegisterBits(StringRef operand) {
  return StringSwitch<int>(operand.rtrim("0123456789"))
      .Case("%rs", 16)
      .Case("%r", 32)
      .Case("%rd", 64)
      .Default(0);
}

/// `line` is as in `st.global.v2.b16 [%rd1], {%r2, %r3};`.
static std::string repair(StringRef line) {
  auto [opcode, rest] = getToken(line);
  auto [address, stored] = rest.split("],");
  int bits = 0;
  if (!opcode.starts_with("st.") || opcode.rsplit(".b").second.getAsInteger(10, bits))
    return line.str();
  SmallVector<StringRef> operands;
  SplitString(stored, operands, " \t{},;");
  std::string truncations;
  SmallVector<std::string> narrowed;
  for (StringRef operand : operands) {
    int from = getRegisterBits(operand), to = std::max(bits, 16);
    std::string &name = narrowed.emplace_back(operand);
    if (from <= bits)
      continue;
    name = concatenate("%narrow", narrowed.size());
    truncations += concatenate(".reg .b", to, " ", name, "; ");
    // There are no registers of 8 bits.
    truncations += from == to
                       ? concatenate("and.b16 ", name, ", ", operand.str(), ", 255; ")
                       : concatenate("cvt.u", to, ".u", from, " ", name, ", ", operand.str(), "; ");
  }
  if (truncations.empty())
    return line.str();
  std::string list = join(narrowed, ", ");
  return concatenate("\t{ ", truncations, opcode.str(), address.str(), "], ",
                     narrowed.size() > 1 ? "{" + list + "}" : list, "; }");
}

std::string truncateBeforeStores(StringRef ptx) {
  std::string repaired;
  for (StringRef line : split(ptx.rtrim(), '\n'))
    repaired.append(repair(line)).push_back('\n');
  return repaired;
}

} // namespace kernelfuse
