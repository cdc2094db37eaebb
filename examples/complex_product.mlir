// The running product of complex numbers, each a pair at the end of the tensor.
!Pairs = tensor<?x2xf32>
!Part = tensor<?x1xf32>
func.func @complex_product(%z: !Pairs) -> !Pairs {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %z, %c0 : !Pairs
  %re = tensor.extract_slice %z[0, 0] [%n, 1] [1, 1] : !Pairs to !Part
  %im = tensor.extract_slice %z[0, 1] [%n, 1] [1, 1] : !Pairs to !Part
  %pr, %pi = kernel.scan %re, %im axis = 0 : (!Part, !Part) -> (!Part, !Part) {
  ^bb0(%ar: f32, %ai: f32, %br: f32, %bi: f32):
    %0 = arith.mulf %ar, %br : f32
    %1 = arith.mulf %ai, %bi : f32
    %2 = arith.mulf %ar, %bi : f32
    %3 = arith.mulf %ai, %br : f32
    %4 = arith.subf %0, %1 : f32
    %5 = arith.addf %2, %3 : f32
    kernel.yield %4, %5 : f32, f32
  }
  %product = tensor.concat dim(1) %pr, %pi : (!Part, !Part) -> !Pairs
  return %product : !Pairs
}
