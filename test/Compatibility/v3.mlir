// Frozen, with the bytecode beside it. Both must open for ever, and neither may be made again.
// Version 3 of the dialect has more promises on a reduction.
!T = tensor<?xi32>
func.func @frozen(%x: !T, %at: !T) -> (!T, tensor<1xi32>, !T) {
  %c0 = arith.constant 0 : i32
  %sums = kernel.scan %x axis = 0 associative : (!T) -> !T {
  ^bb0(%a: i32, %b: i32):
    %0 = arith.addi %a, %b : i32
    kernel.yield %0 : i32
  }
  %total = kernel.reduce %x axes = [0] init(%c0) associative commutative identity : (!T, i32) -> tensor<1xi32> {
  ^bb0(%a: i32, %b: i32):
    %0 = arith.addi %a, %b : i32
    kernel.yield %0 : i32
  }
  %moved = kernel.scatter %x into(%at) at(%at) axis = 0 unique : (!T, !T, !T) -> !T
  return %sums, %total, %moved : !T, tensor<1xi32>, !T
}
