// RUN: kernel-opt %s --kernel-lower-block | FileCheck %s --implicit-check-not=" block."

func.func private @add(i32, i32) -> i32

// CHECK-LABEL: @eight_lanes_take_three_steps
// CHECK-COUNT-3: nvvm.shfl.sync up
// CHECK-NOT: nvvm.shfl
func.func @eight_lanes_take_three_steps(%x: i32) -> i32 {
  %s = block.warp_scan @add(%x) lanes 8 stride 1 : (i32) -> i32
  return %s : i32
}

// CHECK-LABEL: @narrow_values_share_a_word
// CHECK: nvvm.shfl.sync idx
// CHECK-NOT: nvvm.shfl
func.func @narrow_values_share_a_word(%h: f16, %b: i8, %f: i1, %lane: i32) -> (f16, i8, i1) {
  %s:3 = block.shuffle(%h, %b, %f) from %lane : f16, i8, i1 -> f16, i8, i1
  return %s#0, %s#1, %s#2 : f16, i8, i1
}

// CHECK-LABEL: @whole_vector_is_one_access
// CHECK: llvm.load {{.*}} {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xi32>
// CHECK-NOT: llvm.load
// CHECK: llvm.store {{.*}} {alignment = 16 : i64} : vector<4xi32>
// CHECK-NOT: llvm.store
func.func @whole_vector_is_one_access(%address: i64, %count: i32) {
  %one = arith.constant 1 : i64
  %x:4 = block.load %address stride %one count %count {vector, whole} : f32, f32, f32, f32
  block.store(%x#3, %x#2, %x#1, %x#0) %address stride %one count %count {vector, whole} : f32, f32, f32, f32
  return
}

// CHECK-LABEL: @look_back_polls_at_device_scope
// CHECK: llvm.atomicrmw add {{.*}} syncscope("device") monotonic
// CHECK-COUNT-2: nvvm.barrier0
// CHECK: llvm.store {{.*}} atomic syncscope("device") monotonic
// CHECK: scf.while
// CHECK: llvm.load {{.*}} atomic syncscope("device") monotonic
// CHECK: nvvm.barrier0
func.func @look_back_polls_at_device_scope(%x: i32, %state: i64, %tiles: i32) -> i32 {
  %ticket, %epoch = block.claim %state of %tiles
  %s:2 = block.scan @add(%x) columns 1 warps 4 stride 1 look_back %state tile %ticket of %tiles epoch %epoch
      : (i32) -> (i32, i32)
  return %s#0 : i32
}
