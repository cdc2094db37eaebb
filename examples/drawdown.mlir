// From each row's returns, its wealth w = cumprod(1 + r), and the drawdown w / cummax(w) - 1.
!T = tensor<?x?xf32>
func.func @drawdown(%returns: !T) -> !T {
  %one = arith.constant 1.0 : f32
  %growth = kernel.map %returns : (!T) -> !T {
  ^bb0(%r: f32):
    %0 = arith.addf %one, %r : f32
    kernel.yield %0 : f32
  }
  %wealth = kernel.scan mul %growth axis = 1 : (!T) -> !T
  %peak = kernel.scan max %wealth axis = 1 : (!T) -> !T
  %fall = kernel.map %wealth, %peak : (!T, !T) -> !T {
  ^bb0(%w: f32, %m: f32):
    %0 = arith.divf %w, %m : f32
    %1 = arith.subf %0, %one : f32
    kernel.yield %1 : f32
  }
  return %fall : !T
}
