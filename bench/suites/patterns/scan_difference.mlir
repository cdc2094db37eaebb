// How far each element raises the running maximum of its row.
!Rows = tensor<8192x8192xf32>
!Shorter = tensor<8192x8191xf32>
func.func @scan_difference(%x: !Rows) -> !Rows {
  %zero = arith.constant 0.0 : f32
  %tops = kernel.scan max %x axis = 1 : (!Rows) -> !Rows
  %front = tensor.extract_slice %tops[0, 0] [8192, 8191] [1, 1] : !Rows to !Shorter
  %before = tensor.pad %front low[0, 1] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : !Shorter to !Rows
  %y = arith.subf %tops, %before : !Rows
  return %y : !Rows
}
