// The selective scan's forward pass, over [batch, channel, state, time]:
// h = exp(δ A) h + δ B u along time, and y = Σ C h over 16 states. The state is never stored.
!Signal = tensor<?x?x1x?xf32>
!Shared = tensor<?x1x16x?xf32>
!Rates = tensor<?x16x1xf32>
!State = tensor<?x?x16x?xf32>
func.func @selective_scan(%u: !Signal, %delta: !Signal, %A: !Rates, %B: !Shared, %C: !Shared) -> !Signal {
  %input = arith.mulf %delta, %u : !Signal
  %a, %b = kernel.map %delta, %A, %input, %B : (!Signal, !Rates, !Signal, !Shared) -> (!State, !State) {
  ^bb0(%step: f32, %rate: f32, %x: f32, %weight: f32):
    %0 = arith.mulf %step, %rate : f32
    %1 = math.exp %0 : f32
    %2 = arith.mulf %x, %weight : f32
    kernel.yield %1, %2 : f32, f32
  }
  %p, %h = kernel.scan %a, %b axis = 3 : (!State, !State) -> (!State, !State) {
  ^bb0(%a0: f32, %b0: f32, %a1: f32, %b1: f32):
    %0 = arith.mulf %a0, %a1 : f32
    %1 = arith.mulf %b0, %a1 : f32
    %2 = arith.addf %1, %b1 : f32
    kernel.yield %0, %2 : f32, f32
  }
  %terms = kernel.map %h, %C : (!State, !Shared) -> !State {
  ^bb0(%state: f32, %weight: f32):
    %0 = arith.mulf %state, %weight : f32
    kernel.yield %0 : f32
  }
  %y = kernel.reduce add %terms axes = [2] : (!State) -> !Signal
  return %y : !Signal
}
