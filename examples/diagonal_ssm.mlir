// A diagonal state-space layer over [batch, channel, time, state], with 16 complex states:
// h = a h + b u along time, and y = Re Σ c h. Each complex number is a pair at the end of its tensor.
!Signal = tensor<?x?x?x1xf32>
!Pairs = tensor<?x1x16x2xf32>
!Weights = tensor<?x1x16xf32>
!State = tensor<?x?x?x16xf32>
func.func @diagonal_ssm(%u: !Signal, %a: !Pairs, %b: !Pairs, %c: !Pairs) -> !Signal {
  %c0 = arith.constant 0 : index
  %channels = tensor.dim %a, %c0 : !Pairs
  %ar = tensor.extract_slice %a[0, 0, 0, 0] [%channels, 1, 16, 1] [1, 1, 1, 1] : !Pairs to !Weights
  %ai = tensor.extract_slice %a[0, 0, 0, 1] [%channels, 1, 16, 1] [1, 1, 1, 1] : !Pairs to !Weights
  %br = tensor.extract_slice %b[0, 0, 0, 0] [%channels, 1, 16, 1] [1, 1, 1, 1] : !Pairs to !Weights
  %bi = tensor.extract_slice %b[0, 0, 0, 1] [%channels, 1, 16, 1] [1, 1, 1, 1] : !Pairs to !Weights
  %cr = tensor.extract_slice %c[0, 0, 0, 0] [%channels, 1, 16, 1] [1, 1, 1, 1] : !Pairs to !Weights
  %ci = tensor.extract_slice %c[0, 0, 0, 1] [%channels, 1, 16, 1] [1, 1, 1, 1] : !Pairs to !Weights
  %xr, %xi = kernel.map %u, %br, %bi : (!Signal, !Weights, !Weights) -> (!State, !State) {
  ^bb0(%v: f32, %re: f32, %im: f32):
    %0 = arith.mulf %v, %re : f32
    %1 = arith.mulf %v, %im : f32
    kernel.yield %0, %1 : f32, f32
  }
  %pr, %pi, %hr, %hi = kernel.scan %ar, %ai, %xr, %xi axis = 2
      : (!Weights, !Weights, !State, !State) -> (!State, !State, !State, !State) {
  ^bb0(%ar0: f32, %ai0: f32, %hr0: f32, %hi0: f32, %ar1: f32, %ai1: f32, %hr1: f32, %hi1: f32):
    %0:2 = func.call @multiply(%ar0, %ai0, %ar1, %ai1) : (f32, f32, f32, f32) -> (f32, f32)
    %1:2 = func.call @multiply(%hr0, %hi0, %ar1, %ai1) : (f32, f32, f32, f32) -> (f32, f32)
    %re = arith.addf %1#0, %hr1 : f32
    %im = arith.addf %1#1, %hi1 : f32
    kernel.yield %0#0, %0#1, %re, %im : f32, f32, f32, f32
  }
  %terms = kernel.map %hr, %hi, %cr, %ci : (!State, !State, !Weights, !Weights) -> !State {
  ^bb0(%re: f32, %im: f32, %wr: f32, %wi: f32):
    %0:2 = func.call @multiply(%re, %im, %wr, %wi) : (f32, f32, f32, f32) -> (f32, f32)
    kernel.yield %0#0 : f32
  }
  %y = kernel.reduce add %terms axes = [3] : (!State) -> !Signal
  return %y : !Signal
}

func.func private @multiply(%ar: f32, %ai: f32, %br: f32, %bi: f32) -> (f32, f32) {
  // A difference of two products is contracted only where that is written out.
  %0 = arith.mulf %ai, %bi : f32
  %1 = arith.negf %0 : f32
  %2 = arith.mulf %ar, %bi : f32
  %3 = arith.mulf %ai, %br : f32
  %re = math.fma %ar, %br, %1 : f32
  %im = arith.addf %2, %3 : f32
  return %re, %im : f32, f32
}
