// The tanh GELU of x + b, in f32.
!T = tensor<?x?xbf16>
func.func @bias_gelu(%x: !T, %bias: tensor<?xbf16>) -> !T {
  %y = kernel.map %x, %bias : (!T, tensor<?xbf16>) -> !T {
  ^bb0(%x16: bf16, %b16: bf16):
    %half = arith.constant 0.5 : f32
    %linear = arith.constant 0.7978845608 : f32
    %cubic = arith.constant 0.0356774081 : f32
    %a = arith.extf %x16 : bf16 to f32
    %b = arith.extf %b16 : bf16 to f32
    %v = arith.addf %a, %b : f32
    %square = arith.mulf %v, %v : f32
    %0 = arith.mulf %square, %cubic : f32
    %1 = arith.addf %0, %linear : f32
    %2 = arith.mulf %1, %v : f32
    %tanh = math.tanh %2 : f32
    %3 = arith.mulf %half, %v : f32
    %4 = arith.mulf %3, %tanh : f32
    %5 = arith.addf %4, %3 : f32
    %6 = arith.truncf %5 : f32 to bf16
    kernel.yield %6 : bf16
  }
  return %y : !T
}
