// RUN: kernel-opt %s --kernel-contract-arithmetic | FileCheck %s

// CHECK-LABEL: @real_part_of_a_product
// CHECK-NEXT: %[[BD:.*]] = arith.mulf %arg1, %arg3 : f32
// CHECK-NEXT: %[[MINUS:.*]] = arith.negf %[[BD]]
// CHECK-NEXT: math.fma %arg0, %arg2, %[[MINUS]]
func.func @real_part_of_a_product(%a: f32, %b: f32, %c: f32, %d: f32) -> f32 {
  %ac = arith.mulf %a, %c : f32
  %bd = arith.mulf %b, %d fastmath<contract, reassoc> : f32
  %re = arith.subf %ac, %bd : f32
  return %re : f32
}

// CHECK-LABEL: @halves_and_shared_products_keep_their_rounding
// CHECK-NOT: math.fma
func.func @halves_and_shared_products_keep_their_rounding(%h: f16, %x: f32) -> (f16, f32, f32) {
  %hh = arith.mulf %h, %h : f16
  %0 = arith.addf %hh, %h : f16
  %xx = arith.mulf %x, %x : f32
  %1 = arith.addf %xx, %x : f32
  return %0, %1, %xx : f16, f32, f32
}
