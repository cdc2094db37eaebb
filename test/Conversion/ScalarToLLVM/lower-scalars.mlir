// RUN: kernel-opt %s --kernel-lower-scalars --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: llvm.func @only_what_is_no_instruction_calls_libdevice
// CHECK: llvm.call @__nv_expf
// CHECK: llvm.intr.sqrt
// CHECK: llvm.intr.maxnum
func.func @only_what_is_no_instruction_calls_libdevice(%x: f32) -> f32 {
  %0 = math.exp %x : f32
  %1 = math.sqrt %0 : f32
  %2 = arith.maxnumf %1, %x : f32
  return %2 : f32
}

// CHECK-LABEL: llvm.func @division_and_shifts_are_defined
// CHECK: %[[DIVISOR:.*]] = llvm.select
// CHECK: %[[Q:.*]] = llvm.sdiv %arg0, %[[DIVISOR]]
// CHECK: %[[BITS:.*]] = llvm.urem %arg1
// CHECK: llvm.shl %[[Q]], %[[BITS]]
func.func @division_and_shifts_are_defined(%a: i32, %b: i32) -> i32 {
  %0 = arith.divsi %a, %b : i32
  %1 = arith.shli %0, %b : i32
  return %1 : i32
}

// CHECK: llvm.func @entry() attributes {nvvm.kernel, plan.kernel}
func.func @entry() attributes {plan.kernel} {
  return
}

// -----

func.func @block_ops_go_first() -> i32 {
  // expected-error @+1 {{failed to legalize operation 'block.thread'}}
  %t = block.thread
  return %t : i32
}
