// The running maximum, and the first index at which it was reached. The first NaN wins for good.
!T = tensor<?xf32>
!I = tensor<?xi64>
func.func @running_max(%x: !T) -> (!T, !I) {
  %i = kernel.iota %x axis = 0 : (!T) -> !I
  %top, %at = kernel.scan %x, %i axis = 0 : (!T, !I) -> (!T, !I) {
  ^bb0(%v0: f32, %i0: i64, %v1: f32, %i1: i64):
    %above = arith.cmpf ugt, %v1, %v0 : f32
    %number = arith.cmpf oeq, %v0, %v0 : f32
    %later = arith.andi %above, %number : i1
    %0 = arith.select %later, %v1, %v0 : f32
    %1 = arith.select %later, %i1, %i0 : i64
    kernel.yield %0, %1 : f32, i64
  }
  return %top, %at : !T, !I
}
