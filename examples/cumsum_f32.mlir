// The inclusive sum.
func.func @cumsum_f32(%x: tensor<?xf32>) -> tensor<?xf32> {
  %s = kernel.scan add %x axis = 0 : (tensor<?xf32>) -> tensor<?xf32>
  return %s : tensor<?xf32>
}
