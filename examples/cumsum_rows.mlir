// The inclusive sum along each row.
func.func @cumsum_rows(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %s = kernel.scan add %x axis = 1 : (tensor<?x?xf32>) -> tensor<?x?xf32>
  return %s : tensor<?x?xf32>
}
