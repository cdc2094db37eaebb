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

// CHECK-LABEL: func.func @contracted
// CHECK: kernel.recur
// CHECK-NOT: arith.mulf
// CHECK: math.fma
// CHECK-NOT: arith.addf
func.func @contracted(%first: !S, %decay: !S, %xs: tensor<100x16xf32>) -> !S {
  %last = kernel.recur init(%first) over(%xs) : (!S, tensor<100x16xf32>) -> !S {
  ^bb0(%h: !S, %x: !S):
    %kept = arith.mulf %decay, %h : !S
    %next = arith.addf %kept, %x : !S
    kernel.yield %next : !S
  }
  return %last : !S
}

// Equal products must cancel.
// CHECK-LABEL: func.func @difference
// CHECK-NOT: math.fma
// CHECK: arith.subf
func.func @difference(%first: !S, %decay: !S, %xs: tensor<100x16xf32>) -> !S {
  %last = kernel.recur init(%first) over(%xs) : (!S, tensor<100x16xf32>) -> !S {
  ^bb0(%h: !S, %x: !S):
    %one = arith.mulf %decay, %h : !S
    %other = arith.mulf %x, %h : !S
    %next = arith.subf %one, %other : !S
    kernel.yield %next : !S
  }
  return %last : !S
}
