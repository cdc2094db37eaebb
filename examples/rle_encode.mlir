// Run-length encoding: each run's value and length, in order at the front, and the count of runs.
!T = tensor<?xi32>
!Flags = tensor<?xi1>
func.func @rle_encode(%x: !T) -> (!T, !T, tensor<i64>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %n = tensor.dim %x, %c0 : !T
  %padded = tensor.pad %x low[1] high[1] {
  ^bb0(%at: index):
    tensor.yield %zero : i32
  } : !T to !T
  %before = tensor.extract_slice %padded[0] [%n] [1] : !T to !T
  %after = tensor.extract_slice %padded[2] [%n] [1] : !T to !T
  %i = kernel.iota %x axis = 0 : (!T) -> !T
  %head, %ends = kernel.map %x, %before, %after, %i : (!T, !T, !T, !T) -> (!T, !Flags) {
  ^bb0(%v: i32, %b: i32, %a: i32, %at: i32):
    %starts = arith.cmpi ne, %v, %b : i32
    %start = arith.select %starts, %at, %zero : i32
    %size = arith.index_cast %n : index to i32
    %next = arith.addi %at, %one : i32
    %last = arith.cmpi eq, %next, %size : i32
    %changes = arith.cmpi ne, %v, %a : i32
    %end = arith.ori %last, %changes : i1
    kernel.yield %start, %end : i32, i1
  }
  %start = kernel.scan max %head axis = 0 : (!T) -> !T
  %length = kernel.map %i, %start : (!T, !T) -> !T {
  ^bb0(%at: i32, %first: i32):
    %0 = arith.subi %at, %first : i32
    %1 = arith.addi %0, %one : i32
    kernel.yield %1 : i32
  }
  %values, %lengths, %count = kernel.compact %x, %length mask(%ends)
      : (!T, !T, !Flags) -> (!T, !T, tensor<i64>)
  return %values, %lengths, %count : !T, !T, tensor<i64>
}
