// RUN: kernel-opt %s --kernel-fuse-ops --kernel-batch-regions --split-input-file | FileCheck %s
// RUN: kernel-opt %s --kernel-fuse-ops --kernel-batch-regions --kernel-choose-variants --split-input-file | FileCheck %s --check-prefix=KERNEL

// CHECK-LABEL: plan.program @like_regions_become_one
// CHECK: %[[K:.*]] = plan.scalar 2
// CHECK: plan.batch 2(
// CHECK-NEXT: ^bb0(%[[SIZE:[a-z0-9]*]]: i64
// CHECK-NEXT: plan.fused[%[[SIZE]]]
// CHECK: arith.muli %{{.*}}, %[[K]]
// CHECK-NOT: plan.fused

// What all members share is a parameter, and the rest is in the table.
// KERNEL-LABEL: plan.program @like_regions_become_one
// KERNEL: plan.launch pointwise @[[NAME:[a-z_0-9]*]] {{.*}} : i32 row({{.*}}) : i64, i64, i64
// KERNEL: func.func @[[NAME]](%[[TABLE:.*]]: i64, %{{.*}}: i32)
// KERNEL-NEXT: %[[BLOCK:.*]], %{{.*}}:3 = plan.read_table %[[TABLE]] of 2
// KERNEL: plan.fused{{.*}} block %[[BLOCK]]
func.func @like_regions_become_one(%x: tensor<5xi32>, %y: tensor<?xi32>, %k: i32) -> (tensor<5xi32>, tensor<?xi32>) {
  %a = kernel.map %x : (tensor<5xi32>) -> tensor<5xi32> {
  ^bb0(%v: i32):
    %0 = arith.muli %v, %k : i32
    kernel.yield %0 : i32
  }
  %b = kernel.map %y : (tensor<?xi32>) -> tensor<?xi32> {
  ^bb0(%v: i32):
    %0 = arith.muli %v, %k : i32
    kernel.yield %0 : i32
  }
  return %a, %b : tensor<5xi32>, tensor<?xi32>
}

// -----

// CHECK-LABEL: plan.program @other_combiners_stay_apart
// CHECK-NOT: plan.batch
// CHECK-COUNT-2: plan.fused
!T = tensor<?xi32>
func.func @other_combiners_stay_apart(%x: !T, %y: !T) -> (!T, !T) {
  %a = kernel.scan add %x axis = 0 : (!T) -> !T
  %b = kernel.scan max %y axis = 0 : (!T) -> !T
  return %a, %b : !T, !T
}

// -----

// CHECK-LABEL: plan.program @each_stage_is_a_batch_after_the_one_it_reads
// CHECK: plan.batch 2(
// CHECK: axes [0]
// CHECK: plan.batch 2(
// CHECK: axes [1]
// CHECK-NOT: plan.fused
!T = tensor<?x?xi32>
func.func @each_stage_is_a_batch_after_the_one_it_reads(%x: !T, %y: !T) -> (!T, !T) {
  %a = kernel.scan add %x axis = 0 : (!T) -> !T
  %b = kernel.scan add %a axis = 1 : (!T) -> !T
  %c = kernel.scan add %y axis = 0 : (!T) -> !T
  %d = kernel.scan add %c axis = 1 : (!T) -> !T
  return %b, %d : !T, !T
}
