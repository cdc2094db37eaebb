// RUN: kernel-opt %s --kernel-contract-arithmetic | FileCheck %s

// CHECK-LABEL: @other_users_of_a_product_change_nothing
// CHECK-NEXT: %[[P:.*]] = arith.mulf %arg0, %arg1 : f32
// CHECK-NEXT: %[[SUM:.*]] = math.fma %arg0, %arg1, %arg2
// CHECK-NEXT: %[[MINUS:.*]] = arith.negf %arg0
// CHECK-NEXT: %[[REST:.*]] = math.fma %[[MINUS]], %arg1, %arg2
// CHECK-NEXT: return %[[P]], %[[SUM]], %[[REST]]
func.func private @other_users_of_a_product_change_nothing(%a: f32, %b: f32, %c: f32) -> (f32, f32, f32) {
  %p = arith.mulf %a, %b fastmath<contract, reassoc> : f32
  %0 = arith.addf %p, %c : f32
  %1 = arith.subf %c, %p : f32
  return %p, %0, %1 : f32, f32, f32
}

// CHECK-LABEL: @two_products_and_halves_keep_their_rounding
// CHECK-NOT: math.fma
func.func private @two_products_and_halves_keep_their_rounding(%a: f32, %b: f32, %h: f16) -> (f32, f32, f16) {
  %aa = arith.mulf %a, %a : f32
  %bb = arith.mulf %b, %b : f32
  %0 = arith.subf %aa, %bb : f32
  %minus = arith.negf %bb : f32
  %1 = arith.addf %aa, %minus : f32
  %hh = arith.mulf %h, %h : f16
  %2 = arith.addf %hh, %h : f16
  return %0, %1, %2 : f32, f32, f16
}

// CHECK-LABEL: @nothing_is_contracted_across_ops
// CHECK-NOT: math.fma
func.func @nothing_is_contracted_across_ops(%x: tensor<?xf32>, %k: f32) -> (tensor<?xf32>, f32) {
  %kk = arith.mulf %k, %k : f32
  %sum = arith.addf %kk, %k : f32
  %y = kernel.map %x : (tensor<?xf32>) -> tensor<?xf32> {
  ^bb0(%v: f32):
    %0 = arith.addf %kk, %v : f32
    kernel.yield %0 : f32
  }
  return %y, %sum : tensor<?xf32>, f32
}

// CHECK-LABEL: func.func private @reached_from_a_combiner
// CHECK: math.fma
// CHECK-NEXT: arith.subf
func.func private @reached_from_a_combiner(%a: f32, %b: f32) -> (f32, f32) {
  %aa = arith.mulf %a, %a : f32
  %bb = arith.mulf %b, %b : f32
  %sum = arith.addf %aa, %bb : f32
  %difference = arith.subf %aa, %bb : f32
  return %sum, %difference : f32, f32
}
func.func @norms(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = kernel.scan %x axis = 0 : (tensor<?xf32>) -> tensor<?xf32> {
  ^bb0(%a: f32, %b: f32):
    %0:2 = func.call @reached_from_a_combiner(%a, %b) : (f32, f32) -> (f32, f32)
    %1 = math.sqrt %0#0 : f32
    kernel.yield %1 : f32
  }
  return %y : tensor<?xf32>
}
