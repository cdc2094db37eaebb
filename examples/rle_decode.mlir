// Run-length decoding to n elements. Runs may be empty, and what lies past the last is 0.
!T = tensor<?xi32>
func.func @rle_decode(%values: !T, %lengths: !T, %n: index) -> !T {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %ends = kernel.scan add %lengths axis = 0 : (!T) -> !T
  %zeros = tensor.splat %zero[%n] : !T
  %ended = kernel.scatter add %one into(%zeros) at(%ends) axis = 0 : (i32, !T, !T) -> !T
  %run = kernel.scan add %ended axis = 0 : (!T) -> !T
  %x = kernel.gather %values at(%run) axis = 0 : (!T, !T) -> !T
  return %x : !T
}
