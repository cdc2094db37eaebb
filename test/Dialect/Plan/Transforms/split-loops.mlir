// RUN: kernel-opt %s --split-input-file --kernel-fuse-ops --kernel-split-loops | FileCheck %s

// The summary of h = a h + b is a product and a sum, in f64.
// CHECK-LABEL: plan.program @affine
// CHECK: plan.fused[%c256_i64, %c32_i64] {{.*}} "these states are affine"
// CHECK: plan.scan @[[JOIN:derived_[0-9]+]]
// CHECK: plan.reduce
// CHECK: plan.fused[%c256_i64, %c32_i64] {{.*}} "the step is affine"
// CHECK: plan.fused[%c8192_i64]
// CHECK: plan.only_if
// CHECK: func.func private @[[JOIN]](%[[A1:.*]]: f64, %[[B1:.*]]: f64, %[[A2:.*]]: f64, %[[B2:.*]]: f64)
// CHECK-DAG: %[[A:.*]] = arith.mulf %[[A2]], %[[A1]]
// CHECK-DAG: %[[AB:.*]] = arith.mulf %[[A2]], %[[B1]]
// CHECK-DAG: %[[B:.*]] = arith.addf %[[AB]], %[[B2]]
// CHECK: return %[[A]], %[[B]]
!S = tensor<f32>
!T = tensor<8192xf32>
func.func @affine(%first: !S, %as: !T, %bs: !T) -> !T {
  %last, %ys = kernel.recur init(%first) over(%as, %bs) : (!S, !T, !T) -> (!S, !T) {
  ^bb0(%h: !S, %a: !S, %b: !S):
    %0 = arith.subf %b, %h : !S
    %1 = arith.mulf %a, %0 : !S
    %2 = arith.addf %h, %1 : !S
    kernel.yield %2, %2 : !S, !S
  }
  return %ys : !T
}

// -----

// One state feeds the other, so the matrix has three entries and not four.
// CHECK-LABEL: plan.program @triangular
// CHECK: plan.scan @[[JOIN:derived_[0-9]+]]
// CHECK: func.func private @[[JOIN]]({{.*}}) -> (f64, f64, f64, f64, f64) {
!S = tensor<f32>
!T = tensor<8192xf32>
func.func @triangular(%first: !S, %xs: !T) -> !T {
  %a, %b, %ys = kernel.recur init(%first, %first) over(%xs) : (!S, !S, !T) -> (!S, !S, !T) {
  ^bb0(%speed: !S, %place: !S, %x: !S):
    %0 = arith.addf %speed, %x : !S
    %1 = arith.addf %place, %0 : !S
    kernel.yield %0, %1, %1 : !S, !S, !S
  }
  return %ys : !T
}

// -----

// CHECK-LABEL: plan.program @clamped
// CHECK: "these states are affine over (max, +)"
// CHECK: plan.scan @[[JOIN:derived_[0-9]+]]
// CHECK: func.func private @[[JOIN]](%[[A1:.*]]: f64, %[[B1:.*]]: f64, %[[A2:.*]]: f64, %[[B2:.*]]: f64)
// CHECK-DAG: %[[A:.*]] = arith.addf %[[A2]], %[[A1]]
// CHECK-DAG: %[[AB:.*]] = arith.addf %[[A2]], %[[B1]]
// CHECK-DAG: %[[B:.*]] = arith.maximumf %[[AB]], %[[B2]]
// CHECK: return %[[A]], %[[B]]
!S = tensor<f32>
!T = tensor<8192xf32>
func.func @clamped(%floor: !S, %xs: !T) -> !T {
  %last, %ys = kernel.recur init(%floor) over(%xs) : (!S, !T) -> (!S, !T) {
  ^bb0(%h: !S, %x: !S):
    %0 = arith.addf %h, %x : !S
    %1 = arith.maximumf %0, %floor : !S
    kernel.yield %1, %1 : !S, !S
  }
  return %ys : !T
}

// -----

// CHECK-LABEL: plan.program @in_logs
// CHECK: "these states are affine over (logaddexp, +)"
// CHECK: plan.scan @[[JOIN:derived_[0-9]+]]
// CHECK: func.func private @[[JOIN]](%[[A1:.*]]: f64, %[[B1:.*]]: f64, %[[A2:.*]]: f64, %[[B2:.*]]: f64)
// CHECK: %[[AB:.*]] = arith.addf %[[A2]], %[[B1]]
// CHECK-DAG: arith.maximumf %[[AB]], %[[B2]]
// CHECK-DAG: math.log1p
!S = tensor<f32>
!T = tensor<8192xf32>
func.func @in_logs(%first: !S, %xs: !T) -> !T {
  %last, %ys = kernel.recur init(%first) over(%xs) : (!S, !T) -> (!S, !T) {
  ^bb0(%h: !S, %x: !S):
    %0 = math.exp %h : !S
    %1 = math.exp %x : !S
    %2 = arith.addf %0, %1 : !S
    %3 = math.log %2 : !S
    kernel.yield %3, %3 : !S, !S
  }
  return %ys : !T
}

// -----

// The ratio's summary is a 2x2 matrix up to a factor. Once it is known, the other state is affine.
// CHECK-LABEL: plan.program @cascade
// CHECK: "these states are a ratio of affine forms"
// CHECK: plan.scan @[[RATIO:derived_[0-9]+]]
// CHECK: "these states are affine"
// CHECK: plan.scan @[[AFFINE:derived_[0-9]+]]
// CHECK: "the step is a cascade: a ratio of affine forms, then affine"
// CHECK: func.func private @[[RATIO]]({{.*}}) -> (f64, f64, f64, f64) {
// CHECK-COUNT-4: arith.addf
// CHECK: arith.maxsi
// CHECK: func.func private @[[AFFINE]]({{.*}}) -> (f64, f64) {
!S = tensor<f32>
!T = tensor<8192xf32>
func.func @cascade(%first: !S, %xs: !T) -> !T {
  %a, %b, %ys = kernel.recur init(%first, %first) over(%xs) : (!S, !S, !T) -> (!S, !S, !T) {
  ^bb0(%h: !S, %gain: !S, %x: !S):
    %0 = arith.addf %gain, %x : !S
    %1 = arith.divf %gain, %0 : !S
    %2 = arith.mulf %h, %1 : !S
    kernel.yield %2, %1, %2 : !S, !S, !S
  }
  return %ys : !T
}

// -----

// CHECK-LABEL: plan.program @squares
// CHECK: plan.fused{{.*}} "the step has no closed form"
// CHECK-NOT: plan.fused
!S = tensor<f32>
!T = tensor<8192xf32>
func.func @squares(%first: !S, %xs: !T) -> !T {
  %last, %ys = kernel.recur init(%first) over(%xs) : (!S, !T) -> (!S, !T) {
  ^bb0(%h: !S, %x: !S):
    %0 = arith.mulf %h, %h : !S
    %1 = arith.addf %0, %x : !S
    kernel.yield %1, %1 : !S, !S
  }
  return %ys : !T
}
