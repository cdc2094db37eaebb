// RUN: kernel-opt %s --kernel-fuse-ops --kernel-batch-regions | FileCheck %s

// Regions that are merged keep the components of their tensors apart.
// CHECK-LABEL: plan.program @merged
// CHECK: plan.fused
// CHECK-COUNT-2: #plan.component<tensor = 0,
// CHECK-COUNT-2: #plan.component<tensor = 1,
// CHECK-NOT: plan.fused
func.func @merged(%x: tensor<64x2xf32>, %y: tensor<64x2xf32>) -> (tensor<64x1xf32>, tensor<64x1xf32>) {
  %a = tensor.extract_slice %x[0, 0] [64, 1] [1, 1] : tensor<64x2xf32> to tensor<64x1xf32>
  %b = tensor.extract_slice %x[0, 1] [64, 1] [1, 1] : tensor<64x2xf32> to tensor<64x1xf32>
  %c = tensor.extract_slice %y[0, 0] [64, 1] [1, 1] : tensor<64x2xf32> to tensor<64x1xf32>
  %d = tensor.extract_slice %y[0, 1] [64, 1] [1, 1] : tensor<64x2xf32> to tensor<64x1xf32>
  %s = arith.addf %a, %b : tensor<64x1xf32>
  %t = arith.mulf %c, %d : tensor<64x1xf32>
  return %s, %t : tensor<64x1xf32>, tensor<64x1xf32>
}

// CHECK-LABEL: plan.program @picks_one
// CHECK: plan.fused
// CHECK-NOT: plan.fused
func.func @picks_one(%x: tensor<?x1xi32>) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?x1xi32>
  %a, %b = kernel.scan add %x, %x axis = 0 : (tensor<?x1xi32>, tensor<?x1xi32>) -> (tensor<?x1xi32>, tensor<?x1xi32>)
  %both = tensor.concat dim(1) %a, %b : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x2xi32>
  %one = tensor.extract_slice %both[0, 1] [%n, 1] [1, 1] : tensor<?x2xi32> to tensor<?x1xi32>
  %flat = tensor.collapse_shape %one [[0, 1]] : tensor<?x1xi32> into tensor<?xi32>
  return %flat : tensor<?xi32>
}
