// RUN: kernel-run %s --device cpu --input 2x3xf32=1,2,3,4,5,6 --input 2xf32=10,20 | FileCheck %s

// Newer JAX writes a cumsum for a GPU so. The decomposition is not needed.
// CHECK: 2x3xf32=16,15,13,35,31,26
// CHECK-NEXT: 2xf32=16,35
func.func @main(%x: tensor<2x3xf32>, %first: tensor<2xf32>) -> (tensor<2x3xf32>, tensor<2xf32>) {
  %all, %last = "stablehlo.composite"(%x, %first) <{name = "chlo.scan", decomposition = @unused,
      composite_attributes = {dimension = 1, is_reverse = true, operandSegmentSizes = array<i32: 1, 1>}}> ({
  ^bb0(%value: tensor<2xf32>, %state: tensor<2xf32>):
    %next = "stablehlo.add"(%value, %state) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    "stablehlo.return"(%next, %next) : (tensor<2xf32>, tensor<2xf32>) -> ()
  }) : (tensor<2x3xf32>, tensor<2xf32>) -> (tensor<2x3xf32>, tensor<2xf32>)
  return %all, %last : tensor<2x3xf32>, tensor<2xf32>
}

func.func private @unused(%x: tensor<2x3xf32>) -> tensor<i32> {
  %size = "stablehlo.get_dimension_size"(%x) <{dimension = 1}> : (tensor<2x3xf32>) -> tensor<i32>
  return %size : tensor<i32>
}
