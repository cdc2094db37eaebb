// The inclusive sum down each column.
func.func @cumsum_cols(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %s = kernel.scan add %x axis = 0 : (tensor<?x?xf32>) -> tensor<?x?xf32>
  return %s : tensor<?x?xf32>
}
