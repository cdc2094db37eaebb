// a + b.T
func.func @add_transposed(%a: tensor<6000x9000xf32>, %b: tensor<9000x6000xf32>) -> tensor<6000x9000xf32> {
  %turned = linalg.transpose ins(%b : tensor<9000x6000xf32>) outs(%a : tensor<6000x9000xf32>) permutation = [1, 0]
  %y = arith.addf %a, %turned : tensor<6000x9000xf32>
  return %y : tensor<6000x9000xf32>
}
