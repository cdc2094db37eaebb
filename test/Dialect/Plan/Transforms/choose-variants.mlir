// RUN: kernel-opt %s --kernel-fuse-ops --kernel-choose-variants --split-input-file | FileCheck %s

// CHECK-LABEL: plan.program @dynamic
// CHECK: plan.launch row
// CHECK: plan.launch look_back
// CHECK: plan.launch row
// CHECK: plan.variant %true
// CHECK-NEXT: plan.launch look_back @[[LAST:[a-z_0-9]+]]
// CHECK: func.func @[[LAST]]({{.*}} attributes {plan.kernel}
// CHECK: plan.fused{{.*}} warps = 16>
func.func @dynamic(%x: tensor<?xi32>) -> tensor<?xi32> {
  %s = kernel.scan add %x axis = 0 : (tensor<?xi32>) -> tensor<?xi32>
  return %s : tensor<?xi32>
}

// -----

// CHECK-LABEL: plan.program @static_length_prunes
// CHECK-NOT: {{look_back|walk|plan.state}}
// CHECK: plan.launch row
// CHECK-NOT: {{look_back|walk|plan.state}}
func.func @static_length_prunes(%x: tensor<11xi32>) -> tensor<11xi32> {
  %s = kernel.scan add %x axis = 0 : (tensor<11xi32>) -> tensor<11xi32>
  return %s : tensor<11xi32>
}

// -----

// The total must be known before the first element is stored.
// CHECK-LABEL: plan.program @long_line_takes_two_launches
// CHECK: plan.variant
// CHECK-NEXT: plan.launch look_back
// CHECK-NEXT: plan.launch pointwise
// CHECK-NEXT: }
func.func @long_line_takes_two_launches(%x: tensor<100000000xf32>) -> tensor<100000000xf32> {
  %total = kernel.reduce add %x axes = [0] : (tensor<100000000xf32>) -> tensor<1xf32>
  %y = kernel.map %x, %total : (tensor<100000000xf32>, tensor<1xf32>) -> tensor<100000000xf32> {
  ^bb0(%v: f32, %t: f32):
    %0 = arith.divf %v, %t : f32
    kernel.yield %0 : f32
  }
  return %y : tensor<100000000xf32>
}

// -----

// CHECK-LABEL: plan.program @many_columns_walk
// CHECK: plan.launch walk @[[FIRST:[a-z_0-9]+]]
// CHECK: func.func @[[FIRST]]
// CHECK: plan.fused{{.*}} columns = 4, columnLanes = 32, across, vector
func.func @many_columns_walk(%x: tensor<1000x1048576xf32>) -> tensor<1000x1048576xf32> {
  %s = kernel.scan add %x axis = 0 : (tensor<1000x1048576xf32>) -> tensor<1000x1048576xf32>
  return %s : tensor<1000x1048576xf32>
}
