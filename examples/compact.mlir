// The positive elements, in order at the front, and their count.
func.func @compact(%x: tensor<?xf32>) -> (tensor<?xf32>, tensor<i64>) {
  %positive = kernel.map %x : (tensor<?xf32>) -> tensor<?xi1> {
  ^bb0(%v: f32):
    %zero = arith.constant 0.0 : f32
    %0 = arith.cmpf ogt, %v, %zero : f32
    kernel.yield %0 : i1
  }
  %kept, %count = kernel.compact %x mask(%positive)
      : (tensor<?xf32>, tensor<?xi1>) -> (tensor<?xf32>, tensor<i64>)
  return %kept, %count : tensor<?xf32>, tensor<i64>
}
