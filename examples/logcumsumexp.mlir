// log(cumsum(exp(x))) along each row, without overflow.
func.func @logcumsumexp(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %s = kernel.scan logaddexp %x axis = 1 : (tensor<?x?xf32>) -> tensor<?x?xf32>
  return %s : tensor<?x?xf32>
}
