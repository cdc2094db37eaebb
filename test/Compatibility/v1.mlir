// Frozen, with the bytecode and the artifact beside it. All three must open for ever, and none may
// be made again. The artifact has a batch, look-back state, a temporary, a constant and checks.
!T = tensor<?xi32>
func.func @frozen(%x: !T, %y: !T, %first: i32) -> (!T, !T, tensor<?xi64>, tensor<i64>, tensor<1xi32>) {
  %c0 = arith.constant 0 : index
  %s = kernel.scan add %x axis = 0 init(%first) : (!T, i32) -> !T
  %t = kernel.scan add %y axis = 0 init(%first) : (!T, i32) -> !T

  %keep = kernel.map %x : (!T) -> tensor<?xi1> {
  ^bb0(%v: i32):
    %zero = arith.constant 0 : i32
    %0 = arith.cmpi sgt, %v, %zero : i32
    kernel.yield %0 : i1
  }
  %i = kernel.iota %x axis = 0 : (!T) -> tensor<?xi64>
  %none = arith.constant -1 : i64
  %kept, %count = kernel.compact %i mask(%keep) fill(%none)
      : (tensor<?xi64>, tensor<?xi1>, i64) -> (tensor<?xi64>, tensor<i64>)

  %n = tensor.dim %y, %c0 : !T
  %weights = arith.constant dense<[1, 2, 3]> : tensor<3xi32>
  %rows = tensor.empty(%n) : tensor<?x3xi32>
  %tiled = linalg.broadcast ins(%weights : tensor<3xi32>) outs(%rows : tensor<?x3xi32>) dimensions = [0]
  %flat = tensor.collapse_shape %tiled [[0, 1]] : tensor<?x3xi32> into !T
  %w = tensor.extract_slice %flat[0] [%n] [1] : !T to !T
  %weighted = arith.muli %y, %w : !T
  %total = kernel.reduce %weighted axes = [0] : (!T) -> tensor<1xi32> {
  ^bb0(%a: i32, %b: i32):
    %0 = arith.addi %a, %b : i32
    kernel.yield %0 : i32
  }
  return %s, %t, %kept, %count, %total : !T, !T, tensor<?xi64>, tensor<i64>, tensor<1xi32>
}
