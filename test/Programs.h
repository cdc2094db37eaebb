// Small programs that the tests in C++ share, and their results.
#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

namespace kernelfuse::testing {

constexpr const char *sumProgram = R"(
func.func @sum(%x: tensor<?xi32>) -> tensor<?xi32> {
  %s = kernel.scan add %x axis = 0 : (tensor<?xi32>) -> tensor<?xi32>
  return %s : tensor<?xi32>
})";

/// A batch, whose arguments go through a table.
constexpr const char *twoSumsProgram = R"(
!T = tensor<?xi32>
func.func @sums(%x: !T, %y: !T) -> (!T, !T) {
  %s = kernel.scan add %x axis = 0 : (!T) -> !T
  %t = kernel.scan add %y axis = 0 : (!T) -> !T
  return %s, %t : !T, !T
})";

/// Two independent branches, of which one has a temporary and a scalar. For x of ones and y of any
/// values, the results are n + k ... 1 + k, and y xor 5.
constexpr const char *branchesProgram = R"(
!T = tensor<?xi32>
func.func @branches(%x: !T, %y: !T, %k: i32) -> (!T, !T) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : !T
  %last = arith.subi %n, %c1 : index
  %s = kernel.scan add %x axis = 0 init(%k) : (!T, i32) -> !T
  %r = tensor.extract_slice %s[%last] [%n] [-1] : !T to !T
  %m = kernel.scan min %r axis = 0 : (!T) -> !T
  %t = kernel.map %y : (!T) -> !T {
  ^bb0(%v: i32):
    %five = arith.constant 5 : i32
    %0 = arith.xori %v, %five : i32
    kernel.yield %0 : i32
  }
  return %m, %t : !T, !T
})";

/// Adds a sum to a total in place, so that a missed, repeated or overlapping run shows.
constexpr const char *countProgram = R"(
!T = tensor<?xi32>
func.func @count(%ones: !T, %total: !T {kernel.alias = 0}) -> !T {
  %s = kernel.scan add %ones axis = 0 : (!T) -> !T
  %r = arith.addi %total, %s : !T
  return %r : !T
})";

/// One element a thread and one warp a block, so that a few thousand elements make several groups.
constexpr const char *tinyTiles = "tile-threads=32,tile-elements=1";

/// step, 2 * step, and so on.
inline std::vector<int32_t> multiples(std::size_t count, int32_t step = 1) {
  std::vector<int32_t> values(count, step);
  std::partial_sum(values.begin(), values.end(), values.begin());
  return values;
}

} // namespace kernelfuse::testing
