// RUN: kernel-opt %s --kernel-sink-scalars | FileCheck %s

// CHECK-LABEL: @one_element_after_another
// CHECK-NEXT: arith.mulf %arg0
// CHECK-NEXT: block.store
// CHECK-NEXT: arith.mulf %arg1
// CHECK-NEXT: block.store
func.func @one_element_after_another(%a: f32, %b: f32, %to: i64, %n: i32) attributes {plan.kernel} {
  %0 = arith.mulf %a, %a : f32
  %1 = arith.mulf %b, %b : f32
  block.store(%0) %to stride %to count %n : f32
  block.store(%1) %to stride %to count %n : f32
  return
}

// CHECK-LABEL: @never_past_a_barrier
// CHECK-NEXT: block.load
// CHECK-NEXT: block.sync_warp
func.func @never_past_a_barrier(%at: i64, %n: i32) attributes {plan.kernel} {
  %0 = block.load %at stride %at count %n {shared} : f32
  block.sync_warp
  block.store(%0) %at stride %at count %n : f32
  return
}

// CHECK-LABEL: @a_first_load_starts_early
// CHECK-NEXT: block.load {{[^{]*}} : i32
// CHECK-NEXT: block.store(%arg1)
// CHECK-NEXT: block.load {{.*}}again
func.func @a_first_load_starts_early(%at: i64, %n: i32) attributes {plan.kernel} {
  %0 = block.load %at stride %at count %n : i32
  %1 = block.load %at stride %at count %n {again, constant} : i32
  block.store(%n) %at stride %at count %n : i32
  block.store(%0, %1) %at stride %at count %n : i32, i32
  return
}
