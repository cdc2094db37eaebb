// The running product of complex numbers, given by their real and imaginary parts.
!T = tensor<?xf32>
func.func @complex_product(%re: !T, %im: !T) -> (!T, !T) {
  %r, %i = kernel.scan %re, %im axis = 0 : (!T, !T) -> (!T, !T) {
  ^bb0(%a: f32, %b: f32, %c: f32, %d: f32):
    %ac = arith.mulf %a, %c : f32
    %bd = arith.mulf %b, %d : f32
    %ad = arith.mulf %a, %d : f32
    %bc = arith.mulf %b, %c : f32
    %real = arith.subf %ac, %bd : f32
    %imag = arith.addf %ad, %bc : f32
    kernel.yield %real, %imag : f32, f32
  }
  return %r, %i : !T, !T
}
