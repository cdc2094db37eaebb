// The sums of a matrix's rows, and of its columns.
func.func @margins(%x: tensor<?x?xf32>) -> (tensor<?x1xf32>, tensor<1x?xf32>) {
  %rows = kernel.reduce add %x axes = [1] : (tensor<?x?xf32>) -> tensor<?x1xf32>
  %columns = kernel.reduce add %x axes = [0] : (tensor<?x?xf32>) -> tensor<1x?xf32>
  return %rows, %columns : tensor<?x1xf32>, tensor<1x?xf32>
}
