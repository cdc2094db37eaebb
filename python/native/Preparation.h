// Generates a program's kernels for operands that do not exist yet.
#pragma once

#include "kernelfuse/kernelfuse.hpp"

#include <tuple>
#include <variant>

namespace kernelfuse::python {

/// A scalar's value, or a tensor's shape, strides and offset from an aligned address, in elements.
using Layout = std::variant<int64_t, std::tuple<kf::Shape, kf::Shape, int64_t>>;

/// It takes one layout for each argument. Results are packed, unless they alias an argument.
void prepare(const kf::Program &program, const std::vector<Layout> &layouts);

} // namespace kernelfuse::python
