// y[n] = b0 x[n] + b1 x[n-1] + b2 x[n-2] - a1 y[n-1] - a2 y[n-2] along each row, from rest.
// In transposed direct form II the state follows s -> M s + v x, so x needs no shifts.
// With poles near 1, change f32 to f64: products of the matrices lose too much in f32.
!T = tensor<?x?xf32>
func.func private @dot(%a: f32, %b: f32, %c: f32, %d: f32) -> f32 {
  %0 = arith.mulf %a, %b : f32
  %1 = arith.mulf %c, %d : f32
  %2 = arith.addf %0, %1 : f32
  return %2 : f32
}
func.func @biquad(%x: !T, %b0: f32, %b1: f32, %b2: f32, %a1: f32, %a2: f32) -> !T {
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %na1 = arith.negf %a1 : f32
  %na2 = arith.negf %a2 : f32
  %u0, %v0 = kernel.map %x : (!T) -> (!T, !T) {
  ^bb0(%v: f32):
    %direct = arith.mulf %b0, %v : f32
    %0 = func.call @dot(%b1, %v, %na1, %direct) : (f32, f32, f32, f32) -> f32
    %1 = func.call @dot(%b2, %v, %na2, %direct) : (f32, f32, f32, f32) -> f32
    kernel.yield %0, %1 : f32, f32
  }
  %state:6 = kernel.scan %na1, %one, %na2, %zero, %u0, %v0 axis = 1
      exclusive init(%one, %zero, %zero, %one, %zero, %zero)
      : (f32, f32, f32, f32, !T, !T, f32, f32, f32, f32, f32, f32) -> (!T, !T, !T, !T, !T, !T) {
  ^bb0(%a: f32, %b: f32, %c: f32, %d: f32, %u: f32, %v: f32,
       %e: f32, %f: f32, %g: f32, %h: f32, %s: f32, %t: f32):
    %0 = func.call @dot(%e, %a, %f, %c) : (f32, f32, f32, f32) -> f32
    %1 = func.call @dot(%e, %b, %f, %d) : (f32, f32, f32, f32) -> f32
    %2 = func.call @dot(%g, %a, %h, %c) : (f32, f32, f32, f32) -> f32
    %3 = func.call @dot(%g, %b, %h, %d) : (f32, f32, f32, f32) -> f32
    %4 = func.call @dot(%e, %u, %f, %v) : (f32, f32, f32, f32) -> f32
    %5 = func.call @dot(%g, %u, %h, %v) : (f32, f32, f32, f32) -> f32
    %6 = arith.addf %4, %s : f32
    %7 = arith.addf %5, %t : f32
    kernel.yield %0, %1, %2, %3, %6, %7 : f32, f32, f32, f32, f32, f32
  }
  %y = kernel.map %x, %state#4 : (!T, !T) -> !T {
  ^bb0(%v: f32, %s: f32):
    %0 = arith.mulf %b0, %v : f32
    %1 = arith.addf %0, %s : f32
    kernel.yield %1 : f32
  }
  return %y : !T
}
