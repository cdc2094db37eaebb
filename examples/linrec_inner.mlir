// h = a h + b along the last axis, as in state-space models.
!T = tensor<?x?x?xf32>
func.func @linrec_inner(%a: !T, %b: !T) -> !T {
  %p, %h = kernel.scan %a, %b axis = 2 : (!T, !T) -> (!T, !T) {
  ^bb0(%a0: f32, %b0: f32, %a1: f32, %b1: f32):
    %0 = arith.mulf %a0, %a1 : f32
    %1 = arith.mulf %b0, %a1 : f32
    %2 = arith.addf %1, %b1 : f32
    kernel.yield %0, %2 : f32, f32
  }
  return %h : !T
}
