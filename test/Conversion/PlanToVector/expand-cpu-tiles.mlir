// RUN: kernel-opt %s --split-input-file --kernel-fuse-ops=isa=avx2 --kernel-choose-variants=isa=avx2 | FileCheck %s --check-prefix=PLAN
// RUN: kernel-opt %s --split-input-file --kernel-fuse-ops=isa=avx2 --kernel-choose-variants=isa=avx2 --kernel-expand-cpu-tiles=isa=avx2 | FileCheck %s

// One long line takes a kernel for its chunks' totals, and then one that scans each vector.
// PLAN-LABEL: plan.program @line
// PLAN: plan.variant
// PLAN-NEXT: plan.launch walk @line_0_walk
// PLAN-NEXT: plan.launch walk @line_1_walk
// PLAN: func.func @line_0_walk
// PLAN: cpu_tile {{.*}}lanes = 0, width = 8, {{.*}}level = 0
// CHECK-LABEL: func.func @line_1_walk(
// CHECK: vector.shuffle {{.*}} [7, 0, 1, 2, 3, 4, 5, 6] : vector<8xi32>
// CHECK-NEXT: arith.addi
// CHECK: vector.shuffle {{.*}} [6, 7, 0, 1, 2, 3, 4, 5]
// CHECK: vector.shuffle {{.*}} [4, 5, 6, 7, 0, 1, 2, 3]
!T = tensor<1048576xi32>
func.func @line(%x: !T) -> !T {
  %y = kernel.scan add %x axis = 0 : (!T) -> !T
  return %y : !T
}

// -----

// Lines that lie side by side fill the lanes, and need no shuffle.
// PLAN: func.func @columns_0_walk
// PLAN: cpu_tile {{.*}}lanes = 1, width = 8
// CHECK-LABEL: func.func @columns_0_walk(
// CHECK-NOT: vector.shuffle
// CHECK-NOT: kernelfuse_copy_block
// CHECK: arith.addi {{.*}} : vector<8xi32>
// CHECK-NOT: vector.shuffle
// CHECK: return
!T = tensor<64x512xi32>
func.func @columns(%x: !T) -> !T {
  %y = kernel.scan add %x axis = 0 : (!T) -> !T
  return %y : !T
}

// -----

// Short rows are transposed by blocks, so that each lane has a line of its own.
// PLAN: func.func @rows_0_walk
// PLAN: cpu_tile {{.*}}lanes = 0, width = 8
// CHECK-LABEL: func.func @rows_0_walk(
// CHECK: call @kernelfuse_copy_block_4
// CHECK: arith.addi {{.*}} : vector<8xi32>
// CHECK: call @kernelfuse_copy_block_4
!T = tensor<4096x3xi32>
func.func @rows(%x: !T) -> !T {
  %y = kernel.scan add %x axis = 1 : (!T) -> !T
  return %y : !T
}
