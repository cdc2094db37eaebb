// The inclusive sum.
func.func @cumsum_i32(%x: tensor<?xi32>) -> tensor<?xi32> {
  %s = kernel.scan add %x axis = 0 : (tensor<?xi32>) -> tensor<?xi32>
  return %s : tensor<?xi32>
}
