// RUN: kernel-opt %s --kernel-normalize-program --kernel-order-scatters | FileCheck %s

!T = tensor<?xf32>
!I = tensor<?xi64>

// CHECK-LABEL: @rows_share_one_table_entry
// CHECK: %[[POSITIONS:.*]] = kernel.iota {{.*}} -> tensor<?x1xi64>
// CHECK: %[[LATEST:.*]] = kernel.scatter max %[[POSITIONS]] {{.*}} -> tensor<?x1xi64>
// CHECK: %[[WINNERS:.*]] = kernel.gather %[[LATEST]] at(%arg2)
// CHECK: %[[KEPT:.*]] = kernel.map %arg2, %[[POSITIONS]], %[[WINNERS]]
// CHECK: kernel.scatter %arg0 into(%arg1) at(%[[KEPT]]) axis = 0 unique
func.func @rows_share_one_table_entry(%x: tensor<?x?xf32>, %base: tensor<?x?xf32>, %at: tensor<?x1xi32>) -> tensor<?x?xf32> {
  %y = kernel.scatter %x into(%base) at(%at) axis = 0 : (tensor<?x?xf32>, tensor<?x?xf32>, tensor<?x1xi32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// CHECK-LABEL: @single_passes
// CHECK-NOT: kernel.scatter max
func.func @single_passes(%x: !T, %at: !I, %one: f32, %shift: i64, %three: tensor<3xf32>) -> (!T, !T, !T, !T) {
  %promised = kernel.scatter %x into(%x) at(%at) axis = 0 unique : (!T, !T, !I) -> !T
  %same = kernel.scatter %one into(%x) at(%at) axis = 0 : (f32, !T, !I) -> !T
  %i = kernel.iota %x axis = 0 : (!T) -> !I
  %spaced = kernel.map %i : (!I) -> !I {
  ^bb0(%n: i64):
    %two = arith.constant 2 : i64
    %0 = arith.muli %n, %two : i64
    %1 = arith.subi %shift, %0 : i64
    kernel.yield %1 : i64
  }
  %affine = kernel.scatter %x into(%x) at(%spaced) axis = 0 : (!T, !T, !I) -> !T
  %table = arith.constant dense<[2, 0, 1]> : tensor<3xi64>
  %listed = kernel.scatter %three into(%x) at(%table) axis = 0 : (tensor<3xf32>, !T, tensor<3xi64>) -> !T
  return %promised, %same, %affine, %listed : !T, !T, !T, !T
}

// CHECK-LABEL: @indices_that_only_look_distinct
// CHECK-COUNT-3: kernel.scatter max
func.func @indices_that_only_look_distinct(%x: !T, %k: i64, %three: tensor<3xf32>) -> (!T, !T, !T) {
  %bytes = kernel.iota %x axis = 0 : (!T) -> tensor<?xi8>
  %wrapped = kernel.scatter %x into(%x) at(%bytes) axis = 0 : (!T, !T, tensor<?xi8>) -> !T
  %i = kernel.iota %x axis = 0 : (!T) -> !I
  %scaled = kernel.map %i : (!I) -> !I {
  ^bb0(%n: i64):
    %0 = arith.muli %n, %k : i64
    kernel.yield %0 : i64
  }
  %maybeZero = kernel.scatter %x into(%x) at(%scaled) axis = 0 : (!T, !T, !I) -> !T
  %table = arith.constant dense<[2, 0, 2]> : tensor<3xi64>
  %listed = kernel.scatter %three into(%x) at(%table) axis = 0 : (tensor<3xf32>, !T, tensor<3xi64>) -> !T
  return %wrapped, %maybeZero, %listed : !T, !T, !T
}
