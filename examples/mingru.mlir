// A minGRU layer over [batch, time, channel]: z = sigmoid(g), and h = (1 - z) h + z c in f32.
!Half = tensor<?x?x?xbf16>
!T = tensor<?x?x?xf32>
func.func @mingru(%gate: !Half, %candidate: !Half) -> !Half {
  %a, %b = kernel.map %gate, %candidate : (!Half, !Half) -> (!T, !T) {
  ^bb0(%g16: bf16, %c16: bf16):
    %one = arith.constant 1.0 : f32
    %g = arith.extf %g16 : bf16 to f32
    %c = arith.extf %c16 : bf16 to f32
    %minus = arith.negf %g : f32
    %exp = math.exp %minus : f32
    %sum = arith.addf %one, %exp : f32
    %z = arith.divf %one, %sum : f32
    %keep = arith.subf %one, %z : f32
    %take = arith.mulf %z, %c : f32
    kernel.yield %keep, %take : f32, f32
  }
  %p, %h = kernel.scan %a, %b axis = 1 : (!T, !T) -> (!T, !T) {
  ^bb0(%a0: f32, %b0: f32, %a1: f32, %b1: f32):
    %0 = arith.mulf %a0, %a1 : f32
    %1 = arith.mulf %b0, %a1 : f32
    %2 = arith.addf %1, %b1 : f32
    kernel.yield %0, %2 : f32, f32
  }
  %out = arith.truncf %h : !T to !Half
  return %out : !Half
}
