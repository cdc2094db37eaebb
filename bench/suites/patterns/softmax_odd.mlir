// Softmax over a vocabulary, computed in f32.
!Narrow = tensor<?x?xbf16>
!Wide = tensor<?x?xf32>
!Row = tensor<?x1xf32>
func.func @softmax_odd(%narrow: !Narrow) -> !Narrow {
  %x = arith.extf %narrow : !Narrow to !Wide
  %top = kernel.reduce max %x axes = [1] : (!Wide) -> !Row
  %e = kernel.map %x, %top : (!Wide, !Row) -> !Wide {
  ^bb0(%v: f32, %most: f32):
    %0 = arith.subf %v, %most : f32
    %1 = math.exp %0 : f32
    kernel.yield %1 : f32
  }
  %sum = kernel.reduce add %e axes = [1] : (!Wide) -> !Row
  %y = kernel.map %e, %sum : (!Wide, !Row) -> !Narrow {
  ^bb0(%v: f32, %total: f32):
    %0 = arith.divf %v, %total : f32
    %1 = arith.truncf %0 : f32 to bf16
    kernel.yield %1 : bf16
  }
  return %y : !Narrow
}
