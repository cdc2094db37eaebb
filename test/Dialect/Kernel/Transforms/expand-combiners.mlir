// RUN: kernel-opt %s --kernel-expand-combiners | FileCheck %s --implicit-check-not="heads("

// CHECK-LABEL: @halves_accumulate_in_f32
// CHECK: arith.extf {{.*}} : f16 to f32
// CHECK: kernel.scan %{{.*}} axis = 0 associative : (tensor<?xf32>)
// CHECK: arith.addf {{.*}} : f32
// CHECK: arith.truncf {{.*}} : f32 to f16
func.func @halves_accumulate_in_f32(%x: tensor<?xf16>) -> tensor<?xf16> {
  %s = kernel.scan add %x axis = 0 : (tensor<?xf16>) -> tensor<?xf16>
  return %s : tensor<?xf16>
}

// CHECK-LABEL: @flags_join_the_state
// CHECK: kernel.scan %arg0, %arg1 axis = 0 associative :
// CHECK-NEXT: ^bb0(%[[A:.*]]: i32, %[[F:.*]]: i1, %[[B:.*]]: i32, %[[G:.*]]: i1):
// CHECK-NEXT: %[[BOTH:.*]] = arith.muli %[[A]], %[[B]]
// CHECK-DAG: arith.select %[[G]], %[[B]], %[[BOTH]]
// CHECK-DAG: arith.ori %[[F]], %[[G]]
func.func @flags_join_the_state(%x: tensor<?xi32>, %h: tensor<?xi1>) -> tensor<?xi32> {
  %s = kernel.scan mul %x axis = 0 heads(%h) : (tensor<?xi32>, tensor<?xi1>) -> tensor<?xi32>
  return %s : tensor<?xi32>
}

// CHECK-LABEL: @reduction_gets_its_identity
// CHECK: %[[LOWEST:.*]] = arith.constant -128 : i8
// CHECK: kernel.reduce %arg0 axes = [0] init(%[[LOWEST]]) associative commutative identity
func.func @reduction_gets_its_identity(%x: tensor<?xi8>) -> tensor<1xi8> {
  %r = kernel.reduce max %x axes = [0] : (tensor<?xi8>) -> tensor<1xi8>
  return %r : tensor<1xi8>
}

// CHECK-LABEL: @body_keeps_its_order_and_carries_outside_scalars
// CHECK: kernel.reduce %arg0, %arg1, %true axes = [0] init({{.*}}) associative identity nonempty
func.func @body_keeps_its_order_and_carries_outside_scalars(%x: tensor<?xi8>, %k: i8) -> tensor<1xi8> {
  %r = kernel.reduce %x axes = [0] : (tensor<?xi8>) -> tensor<1xi8> {
  ^bb0(%a: i8, %b: i8):
    %0 = arith.andi %b, %k : i8
    kernel.yield %0 : i8
  }
  return %r : tensor<1xi8>
}
