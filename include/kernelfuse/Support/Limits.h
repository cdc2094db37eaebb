// The limits on programs. docs/limits.md states them.
#pragma once

#include <cstdint>

namespace kernelfuse {

constexpr int64_t maxRank = 8;
/// The operands of one scan or reduction, and the outside scalars that its body uses.
constexpr int64_t maxStateWidth = 64;
/// The most components that are joined, or reduced, within one thread.
constexpr int64_t maxComponents = 32;
/// The elements that a step mixes with one another, which one block must hold.
constexpr int64_t maxStepElements = 1 << 16;
/// The depth of brackets in a program's text, and of calls.
constexpr int64_t maxNesting = 64;
/// The operations of a program, after calls are inlined.
constexpr int64_t maxOperations = 1'000'000;
/// The elements of one tensor.
constexpr int64_t maxElements = int64_t{1} << 48;

} // namespace kernelfuse
