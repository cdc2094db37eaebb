// The one place that counts a kernel's parameter bytes.

#include "kernelfuse/Target/ParameterLayout.h"

#include "kernelfuse/Target/Architecture.h"

using namespace mlir;

namespace kernelfuse {

int64_t getByteSize(Type scalar) {
  if (!scalar.isIntOrFloat())
    return 8;
  return static_cast<int64_t>(
      llvm::PowerOf2Ceil(llvm::divideCeil(scalar.getIntOrFloatBitWidth(), 8)));
}

std::string describeExcess(StringRef what, int64_t bytes, int64_t budget, StringRef remedy) {
  if (remedy.empty() && bytes > maxParameterBytes)
    remedy = "pass its operands through memory";
  return concatenate(
      what.str(), " needs ", bytes, " bytes of parameters, and the budget allows ", budget, "; ",
      remedy.empty() ? concatenate("raise --param-budget to ", bytes) : remedy.str());
}

ParameterLayout::ParameterLayout(TypeRange scalars) {
  for (Type scalar : scalars)
    append(getByteSize(scalar), getByteSize(scalar));
}

int64_t ParameterLayout::getBytes(const std::array<int64_t, 4> &counts) {
  ParameterLayout layout;
  for (int k = 3; k >= 0; --k)
    layout.append(counts[k] << k, int64_t{1} << k);
  return layout.getBytes();
}

void ParameterLayout::append(int64_t bytes, int64_t alignment) {
  slots.push_back({static_cast<int64_t>(llvm::alignTo(getBytes(), alignment)), bytes});
}

} // namespace kernelfuse
