// The gradients of y = x r w, with r = (mean(x²) + ε)^-½ along each row, for x and for w.
!Narrow = tensor<?x?xbf16>
!Wide = tensor<?x?xf32>
!Row = tensor<?x1xf32>
func.func @rmsnorm_backward(%dy: !Narrow, %x: !Narrow, %w: tensor<?xbf16>) -> (!Narrow, tensor<1x?xbf16>) {
  %c1 = arith.constant 1 : index
  %columns = tensor.dim %x, %c1 : !Narrow
  %count = arith.index_cast %columns : index to i64
  %n = arith.sitofp %count : i64 to f32
  %wide_dy = arith.extf %dy : !Narrow to !Wide
  %wide_x = arith.extf %x : !Narrow to !Wide
  %g = kernel.map %wide_dy, %w : (!Wide, tensor<?xbf16>) -> !Wide {
  ^bb0(%d: f32, %weight: bf16):
    %0 = arith.extf %weight : bf16 to f32
    %1 = arith.mulf %d, %0 : f32
    kernel.yield %1 : f32
  }
  %xx = arith.mulf %wide_x, %wide_x : !Wide
  %gx = arith.mulf %g, %wide_x : !Wide
  %squares = kernel.reduce add %xx axes = [1] : (!Wide) -> !Row
  %dot = kernel.reduce add %gx axes = [1] : (!Wide) -> !Row
  %r, %k = kernel.map %squares, %dot : (!Row, !Row) -> (!Row, !Row) {
  ^bb0(%s: f32, %p: f32):
    %epsilon = arith.constant 1.0e-6 : f32
    %0 = arith.divf %s, %n : f32
    %1 = arith.addf %0, %epsilon : f32
    %2 = math.rsqrt %1 : f32
    %3 = arith.divf %p, %n : f32
    %4 = arith.divf %3, %1 : f32
    kernel.yield %2, %4 : f32, f32
  }
  %dx, %terms = kernel.map %wide_dy, %wide_x, %g, %r, %k : (!Wide, !Wide, !Wide, !Row, !Row) -> (!Narrow, !Wide) {
  ^bb0(%d: f32, %v: f32, %scaled: f32, %inverse: f32, %slope: f32):
    %0 = arith.mulf %v, %slope : f32
    %1 = arith.subf %scaled, %0 : f32
    %2 = arith.mulf %1, %inverse : f32
    %3 = arith.truncf %2 : f32 to bf16
    %4 = arith.mulf %v, %inverse : f32
    %5 = arith.mulf %4, %d : f32
    kernel.yield %3, %5 : bf16, f32
  }
  %sums = kernel.reduce add %terms axes = [0] : (!Wide) -> tensor<1x?xf32>
  %dw = arith.truncf %sums : tensor<1x?xf32> to tensor<1x?xbf16>
  return %dx, %dw : !Narrow, tensor<1x?xbf16>
}
