// The softmax of each row.
!T = tensor<?x?xf32>
!Row = tensor<?x1xf32>
func.func @softmax(%x: !T) -> !T {
  %top = kernel.reduce max %x axes = [1] : (!T) -> !Row
  %e = kernel.map %x, %top : (!T, !Row) -> !T {
  ^bb0(%v: f32, %m: f32):
    %0 = arith.subf %v, %m : f32
    %1 = math.exp %0 : f32
    kernel.yield %1 : f32
  }
  %total = kernel.reduce add %e axes = [1] : (!T) -> !Row
  %p = kernel.map %e, %total : (!T, !Row) -> !T {
  ^bb0(%v: f32, %s: f32):
    %0 = arith.divf %v, %s : f32
    kernel.yield %0 : f32
  }
  return %p : !T
}
