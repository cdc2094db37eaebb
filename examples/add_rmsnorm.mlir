// A residual connection and its RMS norm: s = x + r, and s rsqrt(mean(s^2) + 1e-6) w.
!T = tensor<?x?xbf16>
!Wide = tensor<?x?xf32>
!Row = tensor<?x1xf32>
func.func @add_rmsnorm(%x: !T, %residual: !T, %weight: tensor<?xbf16>) -> (!T, !T) {
  %s = arith.addf %x, %residual : !T
  %wide = arith.extf %s : !T to !Wide
  %squares = arith.mulf %wide, %wide : !Wide
  %total = kernel.reduce add %squares axes = [1] : (!Wide) -> !Row
  %c1 = arith.constant 1 : index
  %size = tensor.dim %x, %c1 : !T
  %whole = arith.index_cast %size : index to i64
  %count = arith.sitofp %whole : i64 to f32
  %y = kernel.map %wide, %total, %weight : (!Wide, !Row, tensor<?xbf16>) -> !T {
  ^bb0(%v: f32, %sum: f32, %w16: bf16):
    %epsilon = arith.constant 1.0e-6 : f32
    %mean = arith.divf %sum, %count : f32
    %0 = arith.addf %mean, %epsilon : f32
    %scale = math.rsqrt %0 : f32
    %w = arith.extf %w16 : bf16 to f32
    %1 = arith.mulf %v, %scale : f32
    %2 = arith.mulf %1, %w : f32
    %3 = arith.truncf %2 : f32 to bf16
    kernel.yield %3 : bf16
  }
  return %s, %y : !T, !T
}
