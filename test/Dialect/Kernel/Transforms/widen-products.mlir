// RUN: kernel-opt %s --kernel-widen-products | FileCheck %s

!T = tensor<4096xf32>

// CHECK-LABEL: func.func @product
// CHECK: math.isfinite
// CHECK: kernel.scan {{.*}} -> (tensor<4096xf64>, tensor<4096xi1>, tensor<4096xi1>)
// CHECK: arith.truncf
func.func @product(%x: !T) -> !T {
  %y = kernel.scan mul %x axis = 0 : (!T) -> !T
  return %y : !T
}

// What the factor multiplies stays narrow.
// CHECK-LABEL: func.func @affine
// CHECK: kernel.scan {{.*}} -> (tensor<4096xf64>, tensor<4096xf32>, tensor<4096xi1>, tensor<4096xi1>)
func.func @affine(%a: !T, %b: !T) -> !T {
  %p, %h = kernel.scan %a, %b axis = 0 : (!T, !T) -> (!T, !T) {
  ^bb0(%a0: f32, %b0: f32, %a1: f32, %b1: f32):
    %0 = arith.mulf %a0, %a1 : f32
    %1 = math.fma %b0, %a1, %b1 : f32
    kernel.yield %0, %1 : f32, f32
  }
  return %h : !T
}

// CHECK-LABEL: func.func @bounded
// CHECK-NOT: f64
// CHECK: kernel.scan {{.*}} -> tensor<4096xf32>
// CHECK-NOT: f64
// CHECK: return
func.func @bounded(%x: !T) -> !T {
  %gate = math.tanh %x : !T
  %y = kernel.scan mul %gate axis = 0 : (!T) -> !T
  return %y : !T
}

// CHECK-LABEL: func.func @shortfall
// CHECK-NOT: f64
// CHECK: return
func.func @shortfall(%x: !T) -> !T {
  %gate = math.tanh %x : !T
  %loss = math.absf %gate : !T
  %p, %h = kernel.scan %loss, %x axis = 0 : (!T, !T) -> (!T, !T) {
  ^bb0(%l0: f32, %b0: f32, %l1: f32, %b1: f32):
    %0 = arith.mulf %l0, %l1 : f32
    %1 = arith.subf %l0, %0 : f32
    %2 = arith.addf %1, %l1 : f32
    %3 = arith.mulf %b0, %l1 : f32
    %4 = arith.subf %b0, %3 : f32
    %5 = arith.addf %4, %b1 : f32
    kernel.yield %2, %5 : f32, f32
  }
  return %h : !T
}

// CHECK-LABEL: func.func @already_wide
// CHECK-NOT: kernel.scan
// CHECK: kernel.recur
func.func @already_wide(%x: tensor<4096xf64>) -> tensor<4096xf64> {
  %y = kernel.scan mul %x axis = 0 : (tensor<4096xf64>) -> tensor<4096xf64>
  return %y : tensor<4096xf64>
}

// CHECK-LABEL: func.func @integers
// CHECK: kernel.scan mul
func.func @integers(%x: tensor<4096xi32>) -> tensor<4096xi32> {
  %y = kernel.scan mul %x axis = 0 : (tensor<4096xi32>) -> tensor<4096xi32>
  return %y : tensor<4096xi32>
}

// The rounding errors of one factor that repeats do not cancel.
// CHECK-LABEL: func.func @repeated
// CHECK: kernel.scan {{.*}} -> {{.*}}tensor<4096xf64>
func.func @repeated(%x: tensor<1xf32>, %b: !T) -> !T {
  %a = math.tanh %x : tensor<1xf32>
  %p, %h = kernel.scan %a, %b axis = 0 : (tensor<1xf32>, !T) -> (!T, !T) {
  ^bb0(%a0: f32, %b0: f32, %a1: f32, %b1: f32):
    %0 = arith.mulf %a0, %a1 : f32
    %1 = math.fma %b0, %a1, %b1 : f32
    kernel.yield %0, %1 : f32, f32
  }
  return %h : !T
}
