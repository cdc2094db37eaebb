// Volume rendering's weight of each sample along a ray: t = sigma delta, and
// (1 - exp(-t)) exp(t - cumsum t).
!T = tensor<?x?xf32>
func.func @transmittance(%sigma: !T, %delta: !T) -> !T {
  %t = arith.mulf %sigma, %delta : !T
  %depth = kernel.scan add %t axis = 1 : (!T) -> !T
  %weights = kernel.map %t, %depth : (!T, !T) -> !T {
  ^bb0(%own: f32, %sum: f32):
    %one = arith.constant 1.0 : f32
    %minus = arith.negf %own : f32
    %passed = math.exp %minus : f32
    %alpha = arith.subf %one, %passed : f32
    %before = arith.subf %own, %sum : f32
    %reached = math.exp %before : f32
    %0 = arith.mulf %alpha, %reached : f32
    kernel.yield %0 : f32
  }
  return %weights : !T
}
