// RUN: kernel-opt %s --kernel-differentiate=split | FileCheck %s
// RUN: kernel-compile %s --entry=hidden --gradient=backward --explain | FileCheck %s --check-prefix=EXPLAIN

!T = tensor<100000xf32>

// One result is cheaper to read than two arguments.
// CHECK-LABEL: func.func @takes_its_result_primal({{.*}}) -> tensor<100000xf32>
// CHECK: func.func @takes_its_result_backward(%arg0: tensor<100000xf32> {kernel.unread}, %arg1: tensor<100000xf32> {kernel.unread}, %arg2: tensor<100000xf32>, %arg3
func.func @takes_its_result(%a: !T, %b: !T) -> !T {
  %sum = arith.addf %a, %b : !T
  %y = math.exp %sum : !T
  return %y : !T
}

// The scan is kept, and the map before it is computed again.
// CHECK-LABEL: func.func @hidden_primal({{.*}}) -> (tensor<100000xf32>, tensor<100000xf32>)
// CHECK: func.func @hidden_backward(
// CHECK-NOT: kernel.scan add {{.*}} axis = 0 :
// EXPLAIN: reads argument 0
// EXPLAIN: reads result 1, a tensor<100000xf32>, which is kept from {{.*}}:[[@LINE+4]]
// EXPLAIN: recomputes {{.*}}:[[@LINE+2]]
func.func @hidden(%x: !T) -> !T {
  %terms = math.exp %x : !T
  %sums = kernel.scan add %terms axis = 0 : (!T) -> !T
  %y = math.sin %sums : !T
  return %y : !T
}
