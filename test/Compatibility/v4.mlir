// Frozen, with the bytecode beside it. Both must open for ever, and neither may be made again.
// Version 4 of the dialect has derivatives, and a scatter that adds floats.
!T = tensor<?xf32>
func.func @frozen(%x: !T, %at: tensor<?xi32>) -> (!T, !T, !T) {
  %pulled = kernel.vjp %x by(%x) : (!T, !T) -> !T {
  ^bb0(%own: !T):
    %fixed = kernel.stop_gradient %own : !T
    %squares = arith.mulf %own, %fixed : !T
    %sums = kernel.scan add %squares axis = 0 : (!T) -> !T
    kernel.yield %sums : !T
  }
  %pushed = kernel.jvp %x by(%x) : (!T, !T) -> !T {
  ^bb0(%own: !T):
    %squares = arith.mulf %own, %own : !T
    kernel.yield %squares : !T
  }
  %added = kernel.scatter add %x into(%x) at(%at) axis = 0 : (!T, !T, tensor<?xi32>) -> !T
  return %pulled, %pushed, %added : !T, !T, !T
}
