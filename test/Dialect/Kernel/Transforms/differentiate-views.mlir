// RUN: kernel-opt %s --kernel-differentiate | FileCheck %s

// The gradient of a reversal is a reversal, which moves as vectors. A gather would not.
// CHECK-LABEL: func.func @reversed_vjp
// CHECK-NOT: kernel.gather
// CHECK: tensor.extract_slice {{.*}} [-1]
// CHECK-NOT: kernel.gather
func.func @reversed(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = tensor.extract_slice %x[7] [8] [-1] : tensor<8xf32> to tensor<8xf32>
  return %y : tensor<8xf32>
}
