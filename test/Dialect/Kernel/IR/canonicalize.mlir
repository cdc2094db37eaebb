// RUN: kernel-opt %s --canonicalize --cse | FileCheck %s

!T = tensor<?xf32>

// CHECK-LABEL: @constant_and_repeated_operands_go
// CHECK: %[[TWO:.*]] = arith.constant 2.0
// CHECK: kernel.map %arg0 : (tensor<?xf32>) -> tensor<?xf32> {
// CHECK-NEXT: ^bb0(%[[V:.*]]: f32):
// CHECK-NEXT: math.fma %[[V]], %[[V]], %[[TWO]]
func.func @constant_and_repeated_operands_go(%x: !T) -> !T {
  %two = arith.constant 2.0 : f32
  %y = kernel.map %x, %x, %two : (!T, !T, f32) -> !T {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %0 = math.fma %a, %b, %c : f32
    kernel.yield %0 : f32
  }
  return %y : !T
}

// Its size is still checked against the other's.
// CHECK-LABEL: @unread_dynamic_operand_stays
// CHECK: kernel.map %arg0, %arg1 :
func.func @unread_dynamic_operand_stays(%x: !T, %z: !T) -> !T {
  %y = kernel.map %x, %z : (!T, !T) -> !T {
  ^bb0(%a: f32, %b: f32):
    kernel.yield %a : f32
  }
  return %y : !T
}

// CHECK-LABEL: @unused_repeated_and_copied_results_go
// CHECK: %[[Y:.*]] = kernel.map %arg0 : (tensor<?xf32>) -> tensor<?xf32>
// CHECK-NOT: math.exp
// CHECK: return %[[Y]], %[[Y]], %arg0
func.func @unused_repeated_and_copied_results_go(%x: !T) -> (!T, !T, !T) {
  %y:4 = kernel.map %x : (!T) -> (!T, !T, !T, !T) {
  ^bb0(%a: f32):
    %0 = math.exp %a : f32
    %1 = arith.negf %a : f32
    kernel.yield %0, %1, %1, %a : f32, f32, f32, f32
  }
  return %y#1, %y#2, %y#3 : !T, !T, !T
}

// CHECK-LABEL: @known_body_is_named_and_equal_scans_merge
// CHECK: %[[S:.*]] = kernel.scan max %arg0
// CHECK-NEXT: return %[[S]], %[[S]]
func.func @known_body_is_named_and_equal_scans_merge(%x: !T) -> (!T, !T) {
  %s = kernel.scan %x axis = 0 : (!T) -> !T {
  ^bb0(%a: f32, %b: f32):
    %0 = arith.maximumf %a, %b : f32
    kernel.yield %0 : f32
  }
  %t = kernel.scan max %x axis = 0 : (!T) -> !T
  return %s, %t : !T, !T
}

// The named sum would accumulate in f32.
// CHECK-LABEL: @body_on_halves_stays
// CHECK: arith.addf {{.*}} : f16
func.func @body_on_halves_stays(%x: tensor<?xf16>) -> tensor<?xf16> {
  %s = kernel.scan %x axis = 0 : (tensor<?xf16>) -> tensor<?xf16> {
  ^bb0(%a: f16, %b: f16):
    %0 = arith.addf %a, %b : f16
    kernel.yield %0 : f16
  }
  return %s : tensor<?xf16>
}

// Without init, an empty reduction with a body is refused, and a named one is not.
// CHECK-LABEL: @reduction_is_named_only_with_init
// CHECK: kernel.reduce %arg0 axes
// CHECK: kernel.reduce add %arg0 axes = [0] init
func.func @reduction_is_named_only_with_init(%x: tensor<?xi8>, %k: i8) -> (tensor<1xi8>, tensor<1xi8>) {
  %r = kernel.reduce %x axes = [0] : (tensor<?xi8>) -> tensor<1xi8> {
  ^bb0(%a: i8, %b: i8):
    %0 = arith.addi %a, %b : i8
    kernel.yield %0 : i8
  }
  %s = kernel.reduce %x axes = [0] init(%k) : (tensor<?xi8>, i8) -> tensor<1xi8> {
  ^bb0(%a: i8, %b: i8):
    %0 = arith.addi %a, %b : i8
    kernel.yield %0 : i8
  }
  return %r, %s : tensor<1xi8>, tensor<1xi8>
}

// CHECK-LABEL: @only_an_inclusive_scan_of_one_element_goes
// CHECK: %[[E:.*]] = kernel.scan add %arg0 axis = 1 exclusive
// CHECK-NEXT: return %arg0, %[[E]]
func.func @only_an_inclusive_scan_of_one_element_goes(%x: tensor<?x1xi8>) -> (tensor<?x1xi8>, tensor<?x1xi8>) {
  %s = kernel.scan add %x axis = 1 : (tensor<?x1xi8>) -> tensor<?x1xi8>
  %e = kernel.scan add %x axis = 1 exclusive : (tensor<?x1xi8>) -> tensor<?x1xi8>
  return %s, %e : tensor<?x1xi8>, tensor<?x1xi8>
}
