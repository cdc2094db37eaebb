// RUN: kernel-opt %s --kernel-trim-steps | FileCheck %s

// CHECK-LABEL: func.func @trimmed
// CHECK: math.exp
// CHECK: kernel.recur
// CHECK-NOT: math.exp
// CHECK-NOT: kernel.reduce
// CHECK: kernel.yield %{{.*}} : tensor<16xf32>, tensor<16xf32>
// CHECK: kernel.reduce add {{.*}}tensor<100x16xf32>
!S = tensor<16xf32>
func.func @trimmed(%first: !S, %rate: !S, %xs: tensor<100x16xf32>) -> tensor<100x1xf32> {
  %last, %ys = kernel.recur init(%first) over(%xs) : (!S, tensor<100x16xf32>) -> (!S, tensor<100x1xf32>) {
  ^bb0(%h: !S, %x: !S):
    %decay = math.exp %rate : !S
    %next = math.fma %decay, %h, %x : !S
    %y = kernel.reduce add %next axes = [0] : (!S) -> tensor<1xf32>
    kernel.yield %next, %y : !S, tensor<1xf32>
  }
  return %ys : tensor<100x1xf32>
}
