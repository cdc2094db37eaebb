// RUN: kernel-opt %s --split-input-file --verify-diagnostics

!S = tensor<f32>
!T = tensor<4xf32>
func.func @f(%s: !S, %x: !T, %short: tensor<3xf32>) {
  // expected-error @+1 {{needs 2 yielded values, but has 1; yield each next state, and then a}}
  %0:2 = kernel.recur init(%s) over(%x) : (!S, !T) -> (!S, !T) {
  ^bb0(%h: !S, %own: !S):
    kernel.yield %h : !S
  }
  return
}

// -----

!S = tensor<f32>
!T = tensor<4xf32>
func.func @f(%s: !S, %x: !T, %short: tensor<3xf32>) {
  // expected-error @+1 {{needs one length on axis 0 of its inputs, heads and outputs}}
  %0 = kernel.recur init(%s) over(%x, %short) : (!S, !T, tensor<3xf32>) -> !S {
  ^bb0(%h: !S, %own: !S, %other: !S):
    kernel.yield %h : !S
  }
  return
}

// -----

!S = tensor<f32>
!T = tensor<4xf32>
func.func @f(%s: !S, %x: !T, %short: tensor<3xf32>) {
  // expected-error @+1 {{needs 'tensor<f32>' at position 0 of its yielded values, but has}}
  %0 = kernel.recur init(%s) over(%x) : (!S, !T) -> !S {
  ^bb0(%h: !S, %own: !S):
    kernel.yield %x : !T
  }
  return
}

// -----

!S = tensor<f32>
!T = tensor<4xf32>
func.func @f(%s: !S, %x: !T, %short: tensor<3xf32>) {
  // expected-error @+1 {{has 'every' if, and only if, it has keep or replay, and that is a}}
  %0:2 = kernel.recur init(%s) over(%x) keep every 3 : (!S, !T) -> (!S, tensor<2xf32>) {
  ^bb0(%h: !S, %own: !S):
    kernel.yield %h : !S
  }
  return
}

// -----

!S = tensor<f32>
!T = tensor<4xf32>
func.func @f(%s: !S, %x: !T, %short: tensor<3xf32>) {
  // expected-error @+1 {{has 'tensor<f32>' where it needs slices along axis 0}}
  %0 = kernel.recur init(%s) over(%x) per_segment : (!S, !T) -> !S {
  ^bb0(%h: !S, %own: !S):
    kernel.yield %h : !S
  }
  return
}

// -----

!S = tensor<f32>
!T = tensor<4xf32>
func.func @f(%s: !S, %x: !T, %short: tensor<3xf32>) {
  // expected-error @+1 {{replays states in the other direction, so they cannot depend on its}}
  %0 = kernel.recur init(%s) over(%x) replay(%x) every 1 : (!S, !T, !T) -> !S {
  ^bb0(%h: !S, %again: !S, %own: !S):
    kernel.yield %h, %h : !S, !S
  }
  return
}
