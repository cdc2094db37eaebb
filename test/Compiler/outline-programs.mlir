// RUN: kernel-opt %s --split-input-file --allow-unregistered-dialect --kernel-outline-programs --verify-diagnostics | FileCheck %s

// A piece may not span an op that it both feeds and needs. What needs neither joins the first.
// CHECK-LABEL: func private @around_program_0
// CHECK-SAME: kernel.program
// CHECK-NEXT: math.exp
// CHECK-NEXT: return
// CHECK-LABEL: func private @around_program_1
// CHECK-NEXT: arith.addf
// CHECK-NEXT: math.tanh
// CHECK-LABEL: func @around(
// CHECK-NEXT: %[[E:.*]] = call @around_program_0(%arg0)
// CHECK-NEXT: %[[F:.*]] = "other.op"(%[[E]]) {kept = 7 : i32}
// CHECK-NEXT: call @around_program_1(%[[E]], %[[F]])
func.func @around(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = math.exp %x : tensor<?xf32>
  // expected-remark @below {{'other.op' stays out of the programs}}
  %1 = "other.op"(%0) {kept = 7 : i32} : (tensor<?xf32>) -> tensor<?xf32>
  %2 = arith.addf %0, %1 : tensor<?xf32>
  %3 = math.tanh %2 : tensor<?xf32>
  return %3 : tensor<?xf32>
}

// -----

// A piece spans an op that does not need it, and effects keep their order.
// CHECK-LABEL: func @effects(
// CHECK-NEXT: "other.first"
// CHECK-NEXT: "other.second"
// CHECK-NEXT: call @effects_program_0(%arg0)
// CHECK-NEXT: return
func.func @effects(%x: tensor<4xf32>) -> tensor<4xf32> {
  "other.first"() : () -> ()
  %0 = math.exp %x : tensor<4xf32>
  "other.second"() : () -> ()
  %1 = kernel.scan add %0 axis = 0 : (tensor<4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// -----

// An assertion is an effect too.
// CHECK-LABEL: func @asserts(
// CHECK-NEXT: "other.first"
// CHECK-NEXT: call @asserts_program_0
// CHECK-NEXT: "other.second"
func.func @asserts(%x: tensor<4xi1>) -> tensor<4xi1> {
  "other.first"() : () -> ()
  %0 = linalg.map ins(%x : tensor<4xi1>) outs(%x : tensor<4xi1>) (%v: i1, %out: i1) {
    cf.assert %v, "false"
    linalg.yield %v : i1
  }
  "other.second"() : () -> ()
  return %0 : tensor<4xi1>
}

// -----

// CHECK-LABEL: func @in_a_loop(
// CHECK: scf.for
// CHECK-NEXT: linalg.matmul
// CHECK-NEXT: call @in_a_loop_program_0
// CHECK-NEXT: scf.yield
func.func @in_a_loop(%x: tensor<4x4xf32>, %n: index, %c0: index, %c1: index) -> tensor<4x4xf32> {
  // expected-remark @below {{'scf.for' stays out of the programs}}
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%h = %x) -> tensor<4x4xf32> {
    // expected-remark @below {{'linalg.matmul' stays out of the programs: it is not supported}}
    %0 = linalg.matmul ins(%h, %x : tensor<4x4xf32>, tensor<4x4xf32>) outs(%x : tensor<4x4xf32>) -> tensor<4x4xf32>
    %1 = math.tanh %0 : tensor<4x4xf32>
    %2 = arith.addf %1, %h : tensor<4x4xf32>
    scf.yield %2 : tensor<4x4xf32>
  }
  return %last : tensor<4x4xf32>
}

// -----

// Each piece has its own copy of a constant, and a view alone is no program.
// CHECK-LABEL: func private @cheap_program_0
// CHECK-NEXT: arith.constant
// CHECK-LABEL: func @cheap(
// CHECK-NEXT: tensor.extract_slice
// CHECK-NEXT: "other.op"
// CHECK-NEXT: call @cheap_program_0
func.func @cheap(%x: tensor<8xf32>) -> tensor<4xf32> {
  %two = arith.constant dense<2.0> : tensor<4xf32>
  %0 = tensor.extract_slice %x[0] [4] [1] : tensor<8xf32> to tensor<4xf32>
  // expected-remark @below {{'other.op' stays out}}
  %1 = "other.op"(%0) : (tensor<4xf32>) -> tensor<4xf32>
  %2 = arith.mulf %1, %two : tensor<4xf32>
  return %2 : tensor<4xf32>
}
