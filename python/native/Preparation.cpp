// Generates a program's kernels for operands that do not exist yet.

#include "Preparation.h"

#include "Gate.h"

namespace kernelfuse::python {

/// An aligned address, so far from the others that no two operands overlap. It is never read.
static void *makeAddress(size_t operand, int64_t offset) {
  return reinterpret_cast<void *>(((operand + 1) << 44) + offset);
}

void prepare(const kf::Program &program, const std::vector<Layout> &layouts) {
  Work work;
  std::vector<kf::Tensor> arguments;
  for (const Layout &layout : layouts) {
    const KfOperand *operand = kfProgramGetArgument(program.get(), arguments.size());
    if (!operand)
      throw std::invalid_argument("there are more layouts than arguments");
    kf::Tensor &tensor = arguments.emplace_back();
    tensor.dtype = operand->dtype;
    if (const auto *value = std::get_if<int64_t>(&layout)) {
      tensor.data = const_cast<int64_t *>(value);
      continue;
    }
    int64_t offset = 0;
    std::tie(tensor.shape, tensor.strides, offset) = std::get<1>(layout);
    tensor.data = makeAddress(arguments.size(), offset * (operand->dtype.bits / 8));
  }
  kf::Tensors in(arguments.begin(), arguments.end());
  std::vector<kf::Tensor> results = program.inferResults(in);
  for (size_t i = 0; i < results.size(); ++i)
    results[i].data = makeAddress(arguments.size() + 1 + i, 0);
  for (size_t i = 0; i < arguments.size(); ++i)
    if (int32_t alias = kfProgramGetArgument(program.get(), i)->alias; alias >= 0)
      results[alias] = arguments[i];
  kf::Tensors out(results.begin(), results.end());
  kf::call(kfProgramPrepare, program.get(), in.data(), in.size(), out.data(), out.size());
}

} // namespace kernelfuse::python
