// Nucleus sampling on sorted logits: drop each whose predecessors hold over 0.9 of the probability.
!T = tensor<?x?xf32>
!Row = tensor<?x1xf32>
func.func @top_p(%x: !T) -> !T {
  %top = kernel.reduce max %x axes = [1] : (!T) -> !Row
  %e = kernel.map %x, %top : (!T, !Row) -> !T {
  ^bb0(%v: f32, %m: f32):
    %0 = arith.subf %v, %m : f32
    %1 = math.exp %0 : f32
    kernel.yield %1 : f32
  }
  %total = kernel.reduce add %e axes = [1] : (!T) -> !Row
  %p = kernel.map %e, %total : (!T, !Row) -> !T {
  ^bb0(%v: f32, %s: f32):
    %0 = arith.divf %v, %s : f32
    kernel.yield %0 : f32
  }
  %through = kernel.scan add %p axis = 1 : (!T) -> !T
  %kept = kernel.map %x, %p, %through : (!T, !T, !T) -> !T {
  ^bb0(%v: f32, %own: f32, %sum: f32):
    %limit = arith.constant 0.9 : f32
    %never = arith.constant 0xFF800000 : f32
    %before = arith.subf %sum, %own : f32
    %drop = arith.cmpf ogt, %before, %limit : f32
    %0 = arith.select %drop, %never, %v : f32
    kernel.yield %0 : f32
  }
  return %kept : !T
}
