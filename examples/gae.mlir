// Generalised advantage estimation over [time, environment], backwards in time:
// k = 1 - done, and A = 0.9405 k A' + r + 0.99 k v' - v. The results are A and A + v.
// Each step is the map A -> (1 - loss) A + b. An f32 holds the loss 0.0595 far more exactly than it
// holds 0.9405, whose rounding would be most of the error.
!T = tensor<?x?xf32>
func.func @gae(%reward: !T, %value: !T, %next: !T, %done: tensor<?x?xi1>) -> (!T, !T) {
  %a, %b = kernel.map %reward, %value, %next, %done : (!T, !T, !T, tensor<?x?xi1>) -> (!T, !T) {
  ^bb0(%r: f32, %v: f32, %n: f32, %d: i1):
    %zero = arith.constant 0.0 : f32
    %gamma = arith.constant 0.99 : f32
    %some = arith.constant 0.0595 : f32
    %all = arith.constant 1.0 : f32
    %loss = arith.select %d, %all, %some : f32
    %discount = arith.select %d, %zero, %gamma : f32
    %future = arith.mulf %discount, %n : f32
    %target = arith.addf %r, %future : f32
    %delta = arith.subf %target, %v : f32
    kernel.yield %loss, %delta : f32, f32
  }
  %p, %advantage = kernel.scan %a, %b axis = 0 reverse : (!T, !T) -> (!T, !T) {
  ^bb0(%loss0: f32, %b0: f32, %loss1: f32, %b1: f32):
    %0 = arith.mulf %loss0, %loss1 : f32
    %1 = arith.subf %loss0, %0 : f32
    %loss = arith.addf %1, %loss1 : f32
    %2 = arith.mulf %b0, %loss1 : f32
    %3 = arith.subf %b0, %2 : f32
    %sum = arith.addf %3, %b1 : f32
    kernel.yield %loss, %sum : f32, f32
  }
  %returns = arith.addf %advantage, %value : !T
  return %advantage, %returns : !T, !T
}
