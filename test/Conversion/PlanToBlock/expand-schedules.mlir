// RUN: kernel-opt %s --kernel-expand-schedules --split-input-file --verify-diagnostics | FileCheck %s

#tile = #plan.tile<threads = 64, run = 4, lanes = 32, stripes = 1, warps = 2, vector>

func.func private @add(%a: i32, %b: i32) -> i32 {
  %0 = arith.addi %a, %b : i32
  return %0 : i32
}

// CHECK-LABEL: @pointwise
// CHECK-SAME: nvvm.reqntid = array<i32: 64>
// CHECK: scf.if
// CHECK: block.load {{.*}}vector{{.*}} : i32, i32, i32, i32
// CHECK: block.store
// CHECK: else
// CHECK: scf.for
// CHECK: block.load {{.*}} : i32{{$}}
func.func @pointwise(%n: i64, %from: i64, %to: i64) attributes {plan.kernel} {
  %one = arith.constant 1 : i64
  plan.fused [%n] axes [0] schedule <pointwise, #tile, prefetch = 0, residents = 0> {
    %x = plan.load %from[%one] : i32
    plan.store %x, %to[%one] : i32
  }
  return
}

// CHECK-LABEL: @row
// CHECK-NOT: {{scf.for|block.claim}}
// CHECK: block.load
// CHECK: block.warp_scan @add({{.*}}) lanes 32 stride 1
// CHECK: block.scan @add({{.*}}) columns 1 warps 2 stride 1 :
// CHECK: block.store
func.func @row(%n: i64, %from: i64, %to: i64) attributes {plan.kernel} {
  %one = arith.constant 1 : i64
  plan.fused [%n] axes [0] schedule <row, #tile, prefetch = 0, residents = 0> {
    %x = plan.load %from[%one] : i32
    %s = plan.scan @add(%x) : (i32) -> i32
    plan.store %s, %to[%one] : i32
  }
  return
}

// CHECK-LABEL: @walk
// CHECK: scf.for {{.*}} iter_args({{.*}}) -> (i32)
// CHECK: block.load
// CHECK: block.scan
// CHECK: block.store
// CHECK: scf.yield
func.func @walk(%n: i64, %from: i64, %to: i64) attributes {plan.kernel} {
  %one = arith.constant 1 : i64
  plan.fused [%n] axes [0] schedule <walk, #tile, prefetch = 0, residents = 0> {
    %x = plan.load %from[%one] : i32
    %s = plan.scan @add(%x) : (i32) -> i32
    plan.store %s, %to[%one] : i32
  }
  return
}

// CHECK-LABEL: @look_back
// CHECK-SAME: nvvm.minctasm = 2
// CHECK: %[[TICKET:.*]], %[[EPOCH:.*]] = block.claim %arg3
// CHECK: block.load
// CHECK: block.prefetch
// CHECK: block.scan @add({{.*}}) {{.*}} look_back %{{.*}} tile %[[TICKET]] of %{{.*}} epoch %[[EPOCH]]
// CHECK: block.store
func.func @look_back(%n: i64, %from: i64, %to: i64, %state: i64) attributes {plan.kernel} {
  %one = arith.constant 1 : i64
  plan.fused [%n] axes [0] state %state schedule <look_back, #tile, prefetch = 8, residents = 2> {
    %x = plan.load %from[%one] : i32
    %s = plan.scan @add(%x) : (i32) -> i32
    plan.store %s, %to[%one] : i32
  }
  return
}

// -----

func.func @no_schedule(%n: i64) attributes {plan.kernel} {
  // expected-error @+1 {{has no schedule; run kernel-choose-variants}}
  plan.fused [%n] axes [0] {
    %i = plan.index 0
  }
  return
}

// -----

#tile = #plan.tile<threads = 32, run = 1, lanes = 32, stripes = 1, warps = 1>
func.func private @add(i64, i64) -> i64
func.func @scan_is_not_pointwise(%n: i64) attributes {plan.kernel} {
  // expected-error @+1 {{has collectives that the pointwise schedule cannot run}}
  plan.fused [%n] axes [0] schedule <pointwise, #tile, prefetch = 0, residents = 0> {
    %s = plan.scan @add(%n) : (i64) -> i64
  }
  return
}
