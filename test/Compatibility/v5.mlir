// Frozen, with the bytecode beside it. Both must open for ever, and neither may be made again.
// Version 5 of the dialect has recurrences.
!S = tensor<f32>
!T = tensor<?xf32>
func.func @frozen(%x: !T, %heads: tensor<?xi1>) -> (!S, !T, !T, !T) {
  %zero = arith.constant dense<0.0> : !S
  %last, %sums = kernel.recur init(%x) over(%x) reverse heads(%heads) per_segment : (!T, !T, tensor<?xi1>) -> (!S, !T) {
  ^bb0(%h: !S, %own: !S):
    %next = arith.addf %h, %own : !S
    kernel.yield %next, %next : !S, !S
  }
  %total, %kept = kernel.recur init(%zero) over(%x) keep every 2 : (!S, !T) -> (!S, !T) {
  ^bb0(%h: !S, %own: !S):
    %next = arith.addf %h, %own : !S
    kernel.yield %next : !S
  }
  %same, %before = kernel.recur init(%zero) over(%x) reverse replay(%kept) every 2 : (!S, !T, !T) -> (!S, !T) {
  ^bb0(%idle: !S, %h: !S, %own: !S):
    %next = arith.addf %h, %own : !S
    kernel.yield %idle, %next, %h : !S, !S, !S
  }
  return %last, %sums, %kept, %before : !S, !T, !T, !T
}
