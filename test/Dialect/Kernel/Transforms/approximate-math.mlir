// RUN: kernel-opt %s --kernel-approximate-math | FileCheck %s

// CHECK-LABEL: @a_rounded_sigmoid_is_approximate
// CHECK: math.exp %arg0 fastmath<afn>
// CHECK: arith.divf {{.*}} fastmath<afn>
// CHECK-NOT: math.exp
func.func private @a_rounded_sigmoid_is_approximate(%x: f32) -> f16 {
  %one = arith.constant 1.0 : f32
  %0 = math.exp %x : f32
  %1 = arith.addf %one, %0 : f32
  %2 = arith.divf %one, %1 : f32
  %3 = arith.truncf %2 : f32 to f16
  return %3 : f16
}

// CHECK-LABEL: @other_users_keep_the_exact_value
// CHECK-NEXT: %[[EXACT:.*]] = math.tanh %arg0 : f32
// CHECK-NEXT: %[[ROUGH:.*]] = math.tanh %arg0 fastmath<afn> : f32
// CHECK-NEXT: %[[NARROW:.*]] = arith.truncf %[[ROUGH]]
// CHECK-NEXT: return %[[EXACT]], %[[NARROW]]
func.func private @other_users_keep_the_exact_value(%x: f32) -> (f32, bf16) {
  %0 = math.tanh %x : f32
  %1 = arith.truncf %0 : f32 to bf16
  return %0, %1 : f32, bf16
}

// CHECK-LABEL: @a_difference_or_a_quotient_of_f16_would_show_it
// CHECK-NOT: fastmath
func.func private @a_difference_or_a_quotient_of_f16_would_show_it(%x: f32, %h: f16) -> (bf16, f16) {
  %0 = math.exp %x : f32
  %1 = arith.subf %0, %x : f32
  %2 = arith.truncf %1 : f32 to bf16
  %3 = arith.divf %h, %h : f16
  return %2, %3 : bf16, f16
}
