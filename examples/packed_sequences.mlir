// Sequences that lie end to end. From their lengths: each one's offset, each token's head flag and
// position, and each sequence's sum, with the same bits on every run.
!Ints = tensor<?xi32>
!Flags = tensor<?xi1>
!T = tensor<?xf32>
func.func @packed_sequences(%lengths: !Ints, %x: !T) -> (!Ints, !Flags, !Ints, !T) {
  %c0 = arith.constant 0 : index
  %no = arith.constant false
  %yes = arith.constant true
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %nowhere = arith.constant -1 : i32
  %offsets = kernel.scan add %lengths axis = 0 exclusive : (!Ints) -> !Ints
  %n = tensor.dim %x, %c0 : !T
  %none = tensor.splat %no[%n] : !Flags
  %heads = kernel.scatter %yes into(%none) at(%offsets) axis = 0 : (i1, !Flags, !Ints) -> !Flags
  %positions = kernel.scan add %one axis = 0 exclusive heads(%heads) : (i32, !Flags) -> !Ints
  %running = kernel.scan add %x axis = 0 heads(%heads) : (!T, !Flags) -> !T
  %last = kernel.map %offsets, %lengths : (!Ints, !Ints) -> !Ints {
  ^bb0(%offset: i32, %length: i32):
    %end = arith.addi %offset, %length : i32
    %0 = arith.subi %end, %one : i32
    %empty = arith.cmpi eq, %length, %zero : i32
    %1 = arith.select %empty, %nowhere, %0 : i32
    kernel.yield %1 : i32
  }
  %sums = kernel.gather %running at(%last) axis = 0 : (!T, !Ints) -> !T
  return %offsets, %heads, %positions, %sums : !Ints, !Flags, !Ints, !T
}
