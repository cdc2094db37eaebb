// Swaps the halves of each row, as a rotary embedding does, and scales each column.
!Rows = tensor<1048576x96xbf16>
!Half = tensor<1048576x48xbf16>
func.func @swap_halves(%x: !Rows, %scale: tensor<96xbf16>) -> !Rows {
  %low = tensor.extract_slice %x[0, 0] [1048576, 48] [1, 1] : !Rows to !Half
  %high = tensor.extract_slice %x[0, 48] [1048576, 48] [1, 1] : !Rows to !Half
  %negated = arith.negf %high : !Half
  %swapped = tensor.concat dim(1) %negated, %low : (!Half, !Half) -> !Rows
  %y = kernel.map %swapped, %scale : (!Rows, tensor<96xbf16>) -> !Rows {
  ^bb0(%v: bf16, %k: bf16):
    %0 = arith.mulf %v, %k : bf16
    kernel.yield %0 : bf16
  }
  return %y : !Rows
}
