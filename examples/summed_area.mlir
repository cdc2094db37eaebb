// Each element becomes the sum of the unsigned bytes above it and to its left, itself included.
!T = tensor<?x?xi32>
func.func @summed_area(%image: tensor<?x?xi8>) -> !T {
  %wide = arith.extui %image : tensor<?x?xi8> to !T
  %rows = kernel.scan add %wide axis = 1 : (!T) -> !T
  %table = kernel.scan add %rows axis = 0 : (!T) -> !T
  return %table : !T
}
