// RUN: kernel-opt %s --split-input-file --verify-diagnostics --kernel-vmap-programs=arguments=0 | FileCheck %s

// What is the same for all slices is computed once.
// CHECK-LABEL: func.func @sums_vmap(
// CHECK-SAME: %[[X:.*]]: tensor<?x8xf32>, %[[W:.*]]: tensor<8xf32>) -> tensor<?x8xf32>
// CHECK: kernel.scan add %[[W]] axis = 0
// CHECK: kernel.scan add %{{.*}} axis = 1 : (tensor<?x8xf32>)
!T = tensor<8xf32>
func.func @sums(%x: !T, %w: !T) -> !T {
  %0 = kernel.scan add %w axis = 0 : (!T) -> !T
  %1 = arith.mulf %x, %0 : !T
  %2 = kernel.scan add %1 axis = 0 : (!T) -> !T
  return %2 : !T
}

// -----

!T = tensor<8xf32>
func.func @shared(%x: !T, %total: !T {kernel.alias = 0}) -> !T {
  // expected-error @below {{each slice would write this over argument 1, which they all share}}
  %0 = arith.addf %x, %total : !T
  return %0 : !T
}

// -----

// expected-error @below {{'scalar' cannot be mapped over argument 0}}
func.func @scalar(%k: f32, %x: tensor<8xf32>) -> tensor<8xf32> {
  return %x : tensor<8xf32>
}
