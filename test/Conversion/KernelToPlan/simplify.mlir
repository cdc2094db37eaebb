// RUN: kernel-opt %s --kernel-fuse-ops | FileCheck %s

// CHECK-LABEL: plan.program @equal_scans_are_one
// CHECK: %[[S:.*]] = plan.scan
// CHECK-NOT: plan.scan
// CHECK: arith.muli %[[S]], %[[S]]
func.func @equal_scans_are_one(%x: tensor<?xi32>) -> tensor<?xi32> {
  %a = kernel.scan add %x axis = 0 : (tensor<?xi32>) -> tensor<?xi32>
  %b = kernel.scan add %x axis = 0 : (tensor<?xi32>) -> tensor<?xi32>
  %y = arith.muli %a, %b : tensor<?xi32>
  return %y : tensor<?xi32>
}

// CHECK-LABEL: plan.program @an_unused_op_keeps_its_check
// CHECK: plan.check {{.*}} "operands 0 and 1 have sizes
// CHECK-NOT: arith.addf
func.func @an_unused_op_keeps_its_check(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %unused = arith.addf %x, %y : tensor<?xf32>
  return %x : tensor<?xf32>
}
