// RUN: kernel-opt %s --kernel-fuse-ops --split-input-file | FileCheck %s

// CHECK-LABEL: plan.program @maps_join_the_loads_and_stores_of_a_scan
// CHECK-NOT: plan.temporary
// CHECK: plan.fused
// CHECK: %[[X:.*]] = plan.load
// CHECK: %[[E:.*]] = math.exp %[[X]]
// CHECK: %[[S:.*]] = plan.scan @{{.*}}(%[[E]])
// CHECK: %[[L:.*]] = math.log %[[S]]
// CHECK-NEXT: plan.store %[[L]]
// CHECK-NOT: plan.fused
func.func @maps_join_the_loads_and_stores_of_a_scan(%x: tensor<?xf32>) -> tensor<?xf32> {
  %e = math.exp %x : tensor<?xf32>
  %s = kernel.scan add %e axis = 0 : (tensor<?xf32>) -> tensor<?xf32>
  %l = math.log %s : tensor<?xf32>
  return %l : tensor<?xf32>
}

// -----

// CHECK-LABEL: plan.program @siblings_share_a_load
// CHECK: plan.fused{{.*}} axes [1]
// CHECK: %[[X:.*]] = plan.load
// CHECK-NOT: plan.{{load|fused}}
// CHECK: plan.scan @{{.*}}(%[[X]])
// CHECK-NOT: plan.{{load|fused}}
// CHECK: plan.reduce @{{.*}}(%[[X]])
func.func @siblings_share_a_load(%x: tensor<?x?xf32>) -> (tensor<?x?xf32>, tensor<?x1xf32>) {
  %s = kernel.scan add %x axis = 1 : (tensor<?x?xf32>) -> tensor<?x?xf32>
  %m = kernel.reduce max %x axes = [1] : (tensor<?x?xf32>) -> tensor<?x1xf32>
  return %s, %m : tensor<?x?xf32>, tensor<?x1xf32>
}

// -----

// CHECK-LABEL: plan.program @other_axis_takes_a_temporary
// CHECK: %[[T:.*]] = plan.temporary
// CHECK: plan.fused{{.*}} axes [0]
// CHECK: plan.store %{{.*}}, %[[T]]
// CHECK: plan.fused{{.*}} axes [1] attributes {reason = "it works along another axis"}
// CHECK: plan.load %[[T]]
func.func @other_axis_takes_a_temporary(%x: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %s = kernel.scan add %x axis = 0 : (tensor<?x?xi32>) -> tensor<?x?xi32>
  %t = kernel.scan add %s axis = 1 : (tensor<?x?xi32>) -> tensor<?x?xi32>
  return %t : tensor<?x?xi32>
}

// -----

// CHECK-LABEL: plan.program @cheap_producer_is_computed_twice
// CHECK-NOT: plan.temporary
// CHECK: plan.fused
// CHECK: arith.muli
// CHECK: plan.fused
// CHECK: arith.muli
func.func @cheap_producer_is_computed_twice(%x: tensor<?x?xi32>) -> (tensor<?x?xi32>, tensor<?x?xi32>) {
  %y = arith.muli %x, %x : tensor<?x?xi32>
  %s = kernel.scan add %y axis = 0 : (tensor<?x?xi32>) -> tensor<?x?xi32>
  %t = kernel.scan add %y axis = 1 : (tensor<?x?xi32>) -> tensor<?x?xi32>
  return %s, %t : tensor<?x?xi32>, tensor<?x?xi32>
}

// -----

// CHECK-LABEL: plan.program @transpose_swaps_strides
// CHECK: %[[ROWS:.*]] = plan.stride 0[0]
// CHECK: %[[COLUMNS:.*]] = plan.stride 0[1]
// CHECK: plan.load %{{.*}}[%[[COLUMNS]], %[[ROWS]]]
func.func @transpose_swaps_strides(%x: tensor<3x5xi8>) -> tensor<5x3xi8> {
  %e = tensor.empty() : tensor<5x3xi8>
  %t = linalg.transpose ins(%x : tensor<3x5xi8>) outs(%e : tensor<5x3xi8>) permutation = [1, 0]
  return %t : tensor<5x3xi8>
}

// -----

// CHECK-LABEL: plan.program @dynamic_sizes_are_checked_at_binding
// CHECK: plan.check %{{.*}}, "operands 0 and 1 have sizes {} and {} in dimension 0
func.func @dynamic_sizes_are_checked_at_binding(%x: tensor<?xi8>, %y: tensor<?xi8>) -> tensor<?xi8> {
  %z = arith.addi %x, %y : tensor<?xi8>
  return %z : tensor<?xi8>
}

// -----

// CHECK-LABEL: plan.program @scan_in_place_needs_no_temporary
// CHECK-NOT: plan.temporary
// CHECK: plan.load {{.*}} aliased
// CHECK: plan.store {{.*}} aliased
func.func @scan_in_place_needs_no_temporary(%x: tensor<?xi8> {kernel.alias = 0}) -> tensor<?xi8> {
  %s = kernel.scan add %x axis = 0 exclusive : (tensor<?xi8>) -> tensor<?xi8>
  return %s : tensor<?xi8>
}
