// One stable pass of a radix sort of keys with values, by the four bits from %shift up. Each digit
// has a scan of its own, which starts where the smaller digits end.
!T = tensor<?xi32>
!V = tensor<?xf32>
!Column = tensor<?x1xi32>
!Hot = tensor<?x16xi32>
!Bins = tensor<1x16xi32>
func.func @radix_pass(%keys: !T, %values: !V, %shift: i32) -> (!T, !V) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %keys, %c0 : !T
  %column = tensor.expand_shape %keys [[0, 1]] output_shape [%n, 1] : !T into !Column
  %digits = arith.constant dense<[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]> : tensor<16xi32>
  %hot = kernel.map %column, %digits : (!Column, tensor<16xi32>) -> !Hot {
  ^bb0(%key: i32, %digit: i32):
    %mask = arith.constant 15 : i32
    %0 = arith.shrui %key, %shift : i32
    %1 = arith.andi %0, %mask : i32
    %2 = arith.cmpi eq, %1, %digit : i32
    %3 = arith.extui %2 : i1 to i32
    kernel.yield %3 : i32
  }
  %counts = kernel.reduce add %hot axes = [0] : (!Hot) -> !Bins
  %starts = kernel.scan add %counts axis = 1 exclusive : (!Bins) -> !Bins
  %places = kernel.scan add %hot axis = 0 exclusive init(%starts) : (!Hot, !Bins) -> !Hot
  %own = arith.muli %places, %hot : !Hot
  %sum = kernel.reduce add %own axes = [1] : (!Hot) -> !Column
  %place = tensor.collapse_shape %sum [[0, 1]] : !Column into !T
  %noKeys = tensor.empty(%n) : !T
  %noValues = tensor.empty(%n) : !V
  %k = kernel.scatter %keys into(%noKeys) at(%place) axis = 0 unique : (!T, !T, !T) -> !T
  %v = kernel.scatter %values into(%noValues) at(%place) axis = 0 unique : (!V, !V, !T) -> !V
  return %k, %v : !T, !V
}
