// RUN: kernel-opt %s --kernel-fuse-ops --kernel-choose-variants --split-input-file | FileCheck %s

// Components that lie side by side become the last dimension, padded to a power of two.
// CHECK-LABEL: func.func @side_by_side_0_
// CHECK: plan.fused[%{{.*}}, %c8_i64] axes [0] {{.*}}columns = 2, columnLanes = {{.*}}across, vector
// CHECK-DAG: %[[FIRST:.*]] = plan.within 1 from %c0_i64 to %c1_i64
// CHECK-DAG: %[[THERE:.*]] = plan.within 1 from %c0_i64 to %c6_i64 whole
// CHECK: plan.load {{.*}} if %[[THERE]] as <vector, 2>
// CHECK: plan.fold
// CHECK: plan.store {{.*}} if %[[FIRST]]
// Any other strides take the loop.
// CHECK: plan.fused[%c6_i64, %{{.*}}] axes [1] serial [0]
func.func @side_by_side(%x: tensor<?x6xi32>) -> tensor<?x1xi32> {
  %s = kernel.scan max %x axis = 0 : (tensor<?x6xi32>) -> tensor<?x6xi32>
  %y = kernel.reduce add %s axes = [1] : (tensor<?x6xi32>) -> tensor<?x1xi32>
  return %y : tensor<?x1xi32>
}

// -----

// CHECK-LABEL: func.func @apart_0_
// CHECK: plan.fused[%c6_i64, %{{.*}}] axes [1] serial [0] {{.*}}vector
func.func @apart(%x: tensor<6x?xi32>) -> tensor<1x?xi32> {
  %s = kernel.scan max %x axis = 1 : (tensor<6x?xi32>) -> tensor<6x?xi32>
  %y = kernel.reduce add %s axes = [0] : (tensor<6x?xi32>) -> tensor<1x?xi32>
  return %y : tensor<1x?xi32>
}
