// An exponential moving average, h = 0.99 h + 0.01 x. Each step is the map h -> a h + b, and the
// scan composes those maps.
func.func @ema(%x: tensor<?xf32>) -> tensor<?xf32> {
  %a, %b = kernel.map %x : (tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  ^bb0(%v: f32):
    %keep = arith.constant 0.99 : f32
    %rate = arith.constant 0.01 : f32
    %take = arith.mulf %rate, %v : f32
    kernel.yield %keep, %take : f32, f32
  }
  %p, %h = kernel.scan %a, %b axis = 0
      : (tensor<?xf32>, tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  ^bb0(%a0: f32, %b0: f32, %a1: f32, %b1: f32):
    %0 = arith.mulf %a0, %a1 : f32
    %1 = arith.mulf %b0, %a1 : f32
    %2 = arith.addf %1, %b1 : f32
    kernel.yield %0, %2 : f32, f32
  }
  return %h : tensor<?xf32>
}
