// RUN: kernel-opt %s --kernel-differentiate | FileCheck %s
// RUN: kernel-opt %s --kernel-differentiate=mode=forward | FileCheck %s --check-prefix=FORWARD
// RUN: kernel-opt %s --kernel-differentiate --kernel-differentiate | FileCheck %s --check-prefix=TWICE

// TWICE: func.func @affine_vjp_vjp(
!T = tensor<64xf32>

// The cotangent obeys c = a (c' + dh), in the other direction. So that scan carries two values.
// CHECK-LABEL: func.func @affine_vjp(
// CHECK-SAME: %[[A:.*]]: tensor<64xf32>, %[[B:.*]]: tensor<64xf32>, %[[DH:.*]]: tensor<64xf32>) ->
// CHECK: %[[H:.*]]:2 = kernel.scan %[[A]], %[[B]] axis = 0
// CHECK: %[[PADDED:.*]] = tensor.pad %[[H]]#1 low[1]
// CHECK: %[[BEFORE:.*]] = tensor.extract_slice %[[PADDED]][0] [64]
// CHECK: %[[STEPS:.*]]:2 = kernel.map %[[A]], %[[DH]]
// CHECK: %[[HANDED:.*]]:2 = kernel.scan %[[STEPS]]#0, %[[STEPS]]#1 axis = 0 exclusive reverse
// CHECK-NEXT: ^bb0(%[[A0:.*]]: f32, %[[C0:.*]]: f32, %[[A1:.*]]: f32, %[[C1:.*]]: f32):
// CHECK-NEXT: %[[FACTOR:.*]] = arith.mulf %[[A0]], %[[A1]]
// CHECK-NEXT: %[[CARRIED:.*]] = arith.mulf %[[C0]], %[[A1]]
// CHECK-NEXT: %[[SUM:.*]] = arith.addf %[[CARRIED]], %[[C1]]
// CHECK-NEXT: kernel.yield %[[FACTOR]], %[[SUM]]
// CHECK: %[[TOTAL:.*]] = kernel.map %[[HANDED]]#1, %[[DH]]
// CHECK: %[[D:.*]]:2 = kernel.map %[[BEFORE]], %{{.*}}, %[[TOTAL]]
// CHECK-NOT: kernel.scan
// CHECK: return %[[D]]#0, %[[D]]#1
// FORWARD-LABEL: func.func @affine_jvp(
// FORWARD: %[[PAIRS:.*]]:4 = kernel.scan %arg0, %arg1, %arg2, %arg3 axis = 0
// FORWARD: return %[[PAIRS]]#3
func.func @affine(%a: !T, %b: !T) -> !T {
  %p, %h = kernel.scan %a, %b axis = 0 : (!T, !T) -> (!T, !T) {
  ^bb0(%a0: f32, %b0: f32, %a1: f32, %b1: f32):
    %0 = arith.mulf %a0, %a1 : f32
    %1 = math.fma %b0, %a1, %b1 : f32
    kernel.yield %0, %1 : f32, f32
  }
  return %h : !T
}

// The state holds a result, and the sum of the cotangents relative to it.
// CHECK-LABEL: func.func @log_sum_exp_vjp(
// CHECK: %[[Y:.*]] = kernel.scan logaddexp %arg0
// CHECK-NEXT: %[[SUMS:.*]]:2 = kernel.scan %[[Y]], %arg1 axis = 0 reverse
// CHECK-NEXT: ^bb0(%[[Y0:.*]]: f32, %[[S0:.*]]: f32, %[[Y1:.*]]: f32, %[[S1:.*]]: f32):
// CHECK: arith.subf %[[Y1]], %[[Y0]]
// CHECK: %[[SHARE:.*]] = math.exp
// CHECK-NEXT: %[[CARRIED:.*]] = arith.mulf %[[S0]], %[[SHARE]]
// CHECK-NEXT: %[[SUM:.*]] = arith.addf %[[CARRIED]], %[[S1]]
// CHECK-NEXT: kernel.yield %[[Y1]], %[[SUM]]
// CHECK: %[[DX:.*]] = kernel.map %arg0, %[[Y]], %[[SUMS]]#1
// CHECK: return %[[DX]]
func.func @log_sum_exp(%x: !T) -> !T {
  %y = kernel.scan logaddexp %x axis = 0 : (!T) -> !T
  return %y : !T
}

// The Jacobian has 16 entries, but is twice the same block of 2 by 2. So the state is that block
// transposed, and four cotangents.
// CHECK-LABEL: func.func @matrix_vjp(
// CHECK: %[[STEPS:.*]]:8 = kernel.map
// CHECK-NEXT: ^bb0(%[[Q00:[^:]*]]: f32, %[[Q01:[^:]*]]: f32, %[[Q10:[^:]*]]: f32, %[[Q11:[^:]*]]: f32,
// CHECK: kernel.yield %[[Q00]], %[[Q10]], %[[Q01]], %[[Q11]],
// CHECK: :8 = kernel.scan %[[STEPS]]#0, {{.*}} exclusive reverse
// CHECK-COUNT-16: arith.mulf
// CHECK-NOT: arith.mulf
// CHECK: kernel.yield
// CHECK-NOT: kernel.scan
func.func @matrix(%a: !T, %b: !T, %c: !T, %d: !T) -> (!T, !T, !T, !T) {
  %y:4 = kernel.scan %a, %b, %c, %d axis = 0 : (!T, !T, !T, !T) -> (!T, !T, !T, !T) {
  ^bb0(%p00: f32, %p01: f32, %p10: f32, %p11: f32, %q00: f32, %q01: f32, %q10: f32, %q11: f32):
    %0 = arith.mulf %q00, %p00 : f32
    %1 = arith.mulf %q00, %p01 : f32
    %2 = arith.mulf %q10, %p00 : f32
    %3 = arith.mulf %q10, %p01 : f32
    %r00 = math.fma %q01, %p10, %0 : f32
    %r01 = math.fma %q01, %p11, %1 : f32
    %r10 = math.fma %q11, %p10, %2 : f32
    %r11 = math.fma %q11, %p11, %3 : f32
    kernel.yield %r00, %r01, %r10, %r11 : f32, f32, f32, f32
  }
  return %y#0, %y#1, %y#2, %y#3 : !T, !T, !T, !T
}
